"""URLs, served on the loopback interface by a server that supports neither HEAD nor ranges."""

import base64
import gc
import gzip
import http.server
import importlib
import pickle
import sys
import threading

import fsspec
import pytest

from tests.commands import create_shop_table, write_file
from tests.io.reading import get_error, read_frame, read_rows
from untuned.io.inputs import resolve_inputs
from untuned.io.options import redact_url


class RequestHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, headers, body = self.server.response
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("method", ["write_csv", "write_json", "write_parquet"])
def test_a_url_equals_its_file_and_is_downloaded_once(method, server, tmp_path):
    name = f"t.{method.removeprefix('write_')}"
    getattr(create_shop_table(), method)(name)
    server.response = 200, {}, (tmp_path / name).read_bytes()
    [file] = resolve_inputs([f"http://user:s%40cret@{server.host}/{name}?key=s%2Fcret.vw#part"])
    assert read_rows(file) == read_rows(file.make_absolute()) == read_rows(name)
    assert (file.path, file.name) == (f"http://{server.host}/{name}", name)
    assert "cret" not in repr(file)
    credentials = base64.b64encode(b"user:s@cret").decode()
    assert server.requests == [(f"/{name}?key=s%2Fcret.vw", f"Basic {credentials}")]
    copy = file.get_local_path()
    del file
    gc.collect()
    assert not copy.exists()


def test_a_worker_reads_the_same_rows_or_fails(server):
    server.response = 200, {}, b"sales\n1\n"
    pickled = pickle.dumps(resolve_inputs([f"http://{server.host}/t.csv"]))
    server.response = 200, {}, b"sales\n1\n2\n"
    assert read_rows(*pickle.loads(pickled)) == [(1, {})]
    server.response = 200, {}, b"sales\n3\n"
    assert "changed while it was being read" in get_error(*pickle.loads(pickled))


def test_a_content_encoding_is_decompressed_by_the_reader(server):
    server.response = 200, {"Content-Encoding": "gzip"}, (body := gzip.compress(b"sales\n1\n"))
    [file] = resolve_inputs([f"http://{server.host}/a b.csv"])
    assert (file.size, read_rows(file)) == (len(body), [(1, {})])


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((404, {}, b""), "does not exist"),
        ((403, {}, b""), "status 403"),
        ((200, {"Content-Length": "99"}, b"sales\n1\n"), "truncated"),
        ((200, {"Transfer-Encoding": "chunked"}, b"8\r\nsales\n1\n\r\n"), "truncated"),
        ((200, {}, b"sales\n1\nmany\n"), "line 3"),
    ],
)
def test_errors_name_the_cause_and_no_secret(response, message, server):
    server.response = response
    error = get_error(f"http://user:secret@{server.host}/t.csv?signature=secret")
    assert f"http://{server.host}/t.csv" in error
    assert message in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3://key:a/b#c?d@bucket/t.csv", "s3://bucket/t.csv"),
        ("ftp://a@b.example:p@ss@host/t.csv", "ftp://host/t.csv"),
        ("https://token@host:8/a@1/t.csv?to=a@b", "https://host:8/a@1/t.csv"),
        ("https://host:8/a@1/t.csv", "https://host:8/a@1/t.csv"),
        ("zip://t.csv::https://a:b@host/t.zip?c", "zip://t.csv::https://host/t.zip"),
        ("what?#.csv", "what?#.csv"),
    ],
)
def test_redaction_removes_credentials_and_queries(url, expected):
    assert redact_url(url) == expected


def test_a_remote_directory_has_partitions():
    filesystem = fsspec.filesystem("memory")
    filesystem.pipe({"/d/n=10/a.csv": b"x\n1\n", "/d/n=9/a.csv": b"x\n2\n", "/d/_SUCCESS": b"x"})
    try:
        assert read_frame("memory://d").rows() == [("2", "9"), ("1", "10")]
    finally:
        filesystem.rm("/d", recursive=True)


def test_a_file_url_is_a_local_path(tmp_path):
    write_file("a b.csv", "sales\n1\n")
    assert resolve_inputs([(tmp_path / "a b.csv").as_uri()])[0].path == str(tmp_path / "a b.csv")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    monkeypatch.delitem(sys.modules, "untuned.io.remote", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[remote\]"):
        importlib.import_module("untuned.io.remote")
