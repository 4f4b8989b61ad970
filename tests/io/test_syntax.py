"""Files as people save them give the clean file's result, or a message that names the cause."""

import re
import unicodedata

import polars as pl
import pytest

from tests.commands import create_shop_table, run_command, write_file

CLEAN = create_shop_table().write_csv()
SEMICOLONS = create_shop_table().write_csv(separator=";", decimal_comma=True)
FORMATS = {
    "t.csv": CLEAN,
    "t.tsv": create_shop_table().write_csv(separator="\t"),
    "t.jsonl": create_shop_table().write_ndjson(),
    "t.vw": "".join(
        f"{y} |n t:{t} |c {city}\n" for _, city, t, _, y in create_shop_table().iter_rows()
    ),
    "t.svm": "".join(
        f"{y} 1:{t} 7:{size}\n" for _, _, t, size, y in create_shop_table().iter_rows()
    ),
}


def learn_file(content, options="", name="t.csv"):
    write_file(name, content)
    return run_command(f"learn {name} --target sales --predictions - {options}")


def reformat_column(column, format_value):
    return (
        create_shop_table()
        .with_columns(pl.Series(column, map(format_value, create_shop_table()[column])))
        .write_csv()
    )


@pytest.mark.parametrize("name", FORMATS)
def test_windows_copy_gives_the_same_result(name):
    text = FORMATS[name]
    expected = learn_file(text, name=name).frame
    for content, options in [
        ("\ufeff" + text.replace("\n", " \r\n\r\n"), ""),
        (text.replace("\n", "\r").rstrip(), ""),
        (text.replace("\n", "\r\n").encode("utf-16"), "--encoding utf-16"),
        (text.encode("cp1252"), "--encoding cp1252"),
    ]:
        assert learn_file(content, options, name).frame.equals(expected)
    assert "--encoding" in learn_file(text.encode("utf-16"), name=name).stderr


EQUIVALENT_FILES = {
    "decimal commas": SEMICOLONS,
    "title": "Sales, 2024\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n \n", 9),
    "spaces": create_shop_table().write_csv(quote_style="non_numeric").replace(",", ", "),
    "header case": CLEAN.replace("day,city,temp,size,sales", '"Day\n",City ,TEMP,size,Sales'),
    "value case": CLEAN[:500] + CLEAN[500:].upper(),
    "decomposed accents": CLEAN[:500] + unicodedata.normalize("NFD", CLEAN[500:]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "money": reformat_column("sales", lambda y: f"${y:,.2f}"),
    "percent": reformat_column("temp", lambda t: f"{t} %".replace("-", "\N{MINUS SIGN}")),
    "brackets": reformat_column("temp", lambda t: f"({-t})" if t < 0 else str(t)),
    "trailing minus": reformat_column("temp", lambda t: f"{-t}-" if t < 0 else str(t)),
    **{
        spelling: reformat_column("day", lambda day, spelling=spelling: f"{day:{spelling}}")
        for spelling in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y 0:00", "%d %b %Y", "%Y-%m-%dT00:00:00Z")
    },
}


@pytest.mark.parametrize("spelling", EQUIVALENT_FILES)
def test_syntax_variant_gives_the_clean_result(spelling):
    expected = learn_file(CLEAN).frame["prediction"].to_list()
    assert learn_file(EQUIVALENT_FILES[spelling]).frame["prediction"].to_list() == pytest.approx(
        expected, 1e-9
    )


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        ("d,sales\n01/02/2024,5\n", "day or the month first", "--date-format %d/%m/%Y"),
        ("x;sales\n1.234;5\n", "decimal mark or a thousands mark", "--decimal ,"),
        ('x,sales\n1.5,5\n2.5,6\n"1,5",7\n', "line 4, column 'x'", "--skip-bad"),
        ("shop,sales\na,5\nb,6\nTotal,11\n\n", "line 4, this last row", "--skip-bad"),
        ('x,sales\n"a\nb",5\n\nc,inf\nd,6\n', "line 5, column 'sales'", "--skip-bad"),
        ("x,sales\n1,5\né,6\n".encode("cp1252"), "line 3 has the byte 0xe9", "--encoding cp1252"),
    ],
)
def test_error_names_its_cause_and_the_option_that_resolves_it(text, cause, option):
    outcome = learn_file(text)
    assert outcome.status == 1
    assert re.search(f"{cause}.*{option.split()[0]}", outcome.stderr)
    assert learn_file(text, option).status == 0


def test_summary_reports_assumptions():
    text = "x,zip,c,sales\n1,01234,a,5\nlots,10001,A,6\n3,10001\n"
    summary = learn_file(text).stderr
    assert all(part in summary for part in ("1 in x", "zip, c", "'A' as 'a'", "t.csv, line 4"))
    assert "'A' as" not in learn_file(text, "--match-case").stderr


def test_row_with_the_target_name_as_a_value_is_not_the_header():
    write_file("t.csv", "a,b,kind\n" + "".join(f"{t},{t + 1},sales\n" for t in range(30)))
    outcome = run_command("learn t.csv --target sales")
    assert outcome.status == 2
    assert "It has 'a', 'b', 'kind'" in outcome.stderr
