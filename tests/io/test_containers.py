"""One table gives the same rows in every format, compression and shard."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import tarfile
import threading
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.commands import create_shop_table, write_file
from tests.io.reading import get_error, read_blocks, read_frame, read_rows
from untuned.io import streams
from untuned.io.inputs import resolve_inputs
from untuned.io.options import FormatOptions
from untuned.io.source import ShardSpec

TABLE = create_shop_table(120)
ARFF_HEADER = """@relation shops
@attribute day date yyyy-MM-dd
@attribute city string
@attribute temp real
@attribute size integer
@attribute sales numeric
@data
"""


def create_zip(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def serialize_with(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


SERIALIZERS = {
    "csv": lambda: TABLE.write_csv().encode(),
    "parquet": lambda: serialize_with(TABLE.write_parquet),
    "feather": lambda: serialize_with(TABLE.write_ipc),
    "arrows": lambda: serialize_with(TABLE.write_ipc_stream),
    "xlsx": lambda: serialize_with(lambda file: TABLE.to_pandas().to_excel(file, index=False)),
    "json": lambda: json.dumps(TABLE.to_dicts(), indent=2, default=str).encode(),
    "ndjson": lambda: TABLE.write_ndjson().encode(),
    "arff": lambda: (
        ARFF_HEADER + TABLE.write_csv(include_header=False, quote_style="non_numeric")
    ).encode(),
}
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


@pytest.fixture
def expected():
    TABLE.write_csv("expected.csv")
    return read_rows("expected.csv")


@pytest.mark.parametrize("extension", SERIALIZERS)
def test_formats_equal_csv_plain_compressed_and_zipped(extension, expected):
    data, name = SERIALIZERS[extension](), f"T.{extension.upper()}"
    write_file(name, data)
    write_file(f"{name}.XZ", lzma.compress(data))
    members = {"data/": "", f"data/{name}": data, "__MACOSX/data/._t": "x", "README.md": "x"}
    write_file("t.zip", create_zip(members))
    assert read_rows(name, f"{name}.XZ", "t.zip") == expected * 3


@pytest.mark.parametrize("extension", SERIALIZERS)
def test_each_row_is_in_one_shard(extension, monkeypatch):
    monkeypatch.setattr("untuned.io.text.SAMPLE_ROWS", 2)
    write_file(name := f"t.{extension}", SERIALIZERS[extension]())
    whole = np.concatenate([block.line_numbers for block in read_blocks(name)]).tolist()
    assert whole == sorted(set(whole))
    assert len(whole) == len(TABLE)
    shards = [
        [n for block in read_blocks(name, shard=ShardSpec(i, 2, 256)) for n in block.line_numbers]
        for i in range(2)
    ]
    assert all(shards)
    assert sorted(shards[0] + shards[1]) == whole


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_concatenated_streams_are_read_and_truncated_ones_rejected(compression, expected):
    data, compress = SERIALIZERS["csv"](), COMPRESSORS[compression]
    write_file("whole", compress(data[:1000]) + compress(data[1000:]))
    assert read_rows("whole") == expected
    write_file("truncated", compress(data)[:-20])
    assert "truncated is not a complete" in get_error("truncated")


@pytest.mark.parametrize(
    ("extension", "compress"),
    [
        *(("csv", compress) for compress in COMPRESSORS.values()),
        ("csv", lambda data: create_zip({"t.csv": data})),
        *((extension, bytes) for extension in ("parquet", "arrows", "arff")),
    ],
)
def test_pipes_are_identified_by_their_first_bytes(extension, compress, expected, monkeypatch):
    reading, writing = os.pipe()

    def write_and_close():
        with os.fdopen(writing, "wb") as file:
            file.write(compress(SERIALIZERS[extension]()))

    threading.Thread(target=write_and_close).start()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert read_rows("-") == expected


def create_tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (create_zip({"train.csv": "1", "test.csv": "2"}), "2 data files ('train.csv', 'test.csv')"),
        (create_zip({}), "no data files"),
        (create_zip({"t.csv": "x,sales\n1,2\n"})[:-30], "not a complete zip file"),
        (create_zip({"t.csv": "sales\n1\n"}, zipfile.ZIP_STORED).replace(b"\n1", b"\n2"), "CRC"),
        (create_tar(), "a tar archive"),
        (b"<!DOCTYPE html>\n<p>Sign in", "an HTML page"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"sales")))), "3 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_containers_are_rejected_with_the_cause(data, message):
    write_file("t", data)
    assert message in get_error("t")


@pytest.mark.parametrize(
    "compress", [*COMPRESSORS.values(), lambda data: create_zip({"t.csv": data})]
)
def test_expansion_past_the_limit_is_rejected_before_any_row(compress, monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNCHECKED_BYTES", 2**20)
    write_file("t", compress(b"sales\n" + b"\n" * 2**22))
    with pytest.raises(ValueError, match="500 times its size"):
        streams.open_stream(*resolve_inputs(["t"]))
    write_file("t", compress(np.random.default_rng(0).bytes(2**20).hex().encode()[: 2**20 + 99]))
    with streams.open_stream(*resolve_inputs(["t"])) as stream:
        assert len(stream.reader.read()) == 2**20 + 99


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize(
    ("before", "after", "last"),
    [("1,2\n", "3,4\n", "2"), ("1,2", "5\r\n3,4\n", "25"), ("1,2", "\n3,4", "2")],
)
def test_a_growing_file_is_read_to_the_line_at_its_size(before, after, last, encoding):
    write_file("t.csv", f"x,sales\n{before}".encode(encoding))
    [file] = resolve_inputs(["t.csv"])
    write_file("t.csv", f"x,sales\n{before}{after}".encode(encoding))
    assert read_frame(file, FormatOptions(encoding=encoding)).rows() == [("1", last)]


def test_a_growing_compressed_file_is_read_to_its_size():
    write_file("t.gz", data := gzip.compress(b"x,sales\n1,2\n"))
    [file] = resolve_inputs(["t.gz"])
    write_file("t.gz", data + gzip.compress(b"3,4\n"))
    assert read_frame(file).equals(pl.DataFrame({"x": ["1"], "sales": ["2"]}))


def test_a_file_that_shrinks_is_rejected():
    write_file("t.csv", "x,sales\n1,2\n3,4\n")
    [file] = resolve_inputs(["t.csv"])
    Path("t.csv").write_text("x,sales\n1,2\n")
    assert "became shorter" in get_error(file)
