import dataclasses

import pytest

from experiments.browser import CHROMIUM, open_browser
from tests.report.examples import (
    SPECIAL_NAMES,
    create_classification_report,
    create_regression_report,
    create_special_name_report,
    generate_wave,
)
from untuned.report import write

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")

TICK_LABEL_BOXES_SCRIPT = """[...document.querySelectorAll('section:has(svg)')].map(panel => ({
    panel: panel.getBoundingClientRect().toJSON(),
    labels: [...panel.querySelectorAll('text')].map(text => text.getBoundingClientRect().toJSON()),
}))"""


@pytest.fixture(scope="module")
def tab():
    with open_browser() as tab:
        yield tab


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    outcomes, predictions = generate_wave(400)
    reports = {
        "names": create_special_name_report(),
        "classes": create_classification_report(SPECIAL_NAMES),
        "pair": dataclasses.replace(create_classification_report("ab"), classes=SPECIAL_NAMES[:2]),
        "long labels": create_regression_report(1e9 + outcomes / 100, 1e9 + predictions / 100),
    }
    directory = tmp_path_factory.mktemp("pages")
    for name, report in reports.items():
        write(report, directory / f"{name}.html")
    return {name: directory / f"{name}.html" for name in reports}


def get_texts(tab, selector):
    return tab.evaluate(f"[...document.querySelectorAll('{selector}')].map(x => x.innerText)")


@pytest.mark.parametrize("width", [1440, 360])
@pytest.mark.parametrize("name", ["names", "classes", "pair", "long labels"])
def test_page_makes_no_request_and_fits_the_viewport(tab, pages, name, width):
    tab.open_page(pages[name], width)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    plots = tab.evaluate(TICK_LABEL_BOXES_SCRIPT)
    assert plots
    for plot in plots:
        assert len(plot["labels"]) >= 4
        for label in plot["labels"]:
            assert label["height"] >= 11
            assert plot["panel"]["left"] < label["left"] < label["right"] < plot["panel"]["right"]
            assert sum(boxes_overlap(label, other) for other in plot["labels"]) == 1
    assert tab.requests == [pages[name].as_uri()]
    assert tab.log_messages == []


def boxes_overlap(first, other):
    return all(
        min(first[end], other[end]) - max(first[start], other[start]) > 2
        for start, end in [("left", "right"), ("top", "bottom")]
    )


def test_browser_records_requests(tab, tmp_path):
    (page := tmp_path / "page.html").write_text('<img src="absent.png">')
    tab.open_page(page, 360)
    assert (tmp_path / "absent.png").as_uri() in tab.requests


def test_names_are_rendered_verbatim(tab, pages):
    tab.open_page(pages["names"], 1440)
    assert tab.evaluate("document.title") == SPECIAL_NAMES[0]
    assert get_texts(tab, "script, img") == []
    assert get_texts(tab, ".scores .bar bdi") == get_texts(tab, ".note") == SPECIAL_NAMES
    assert get_texts(tab, "section:nth-child(2) .legend bdi") == SPECIAL_NAMES
    assert get_texts(tab, "section:nth-child(7) .legend bdi") == SPECIAL_NAMES
    assert get_texts(tab, "section:nth-child(4) .axis")[0] == SPECIAL_NAMES[0]
    tab.open_page(pages["classes"], 360)
    assert (
        get_texts(tab, ".confusion .name") == get_texts(tab, ".confusion th")[1:-1] == SPECIAL_NAMES
    )


def test_long_table_expands(tab, pages):
    tab.open_page(pages["names"], 1440)
    count_visible = (
        "[...document.querySelectorAll('.importance tr')].filter(row => row.offsetHeight).length"
    )
    assert tab.evaluate(count_visible) == 6
    click = "document.querySelector('figure:has(.importance) input').click()"
    assert tab.evaluate(f"{click}, {count_visible}") == 8
