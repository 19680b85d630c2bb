"""`bench data get`, against a server on the loopback address. No built-in set's address is ever asked for."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench.data import catalogue

GET = "data", "get", "cellar", "--json"
PICTURE = np.random.default_rng(0).bytes(5000)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    """Serves one archive as the set `cellar`. It breaks off after `cut` bytes, and honours ranges of its version."""
    state = SimpleNamespace(content=zipped({"wrapper/a.png": PICTURE}), cut=None, starts=[], checksum=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            version = f'"{hashlib.md5(state.content).hexdigest()}"'
            is_resumed = self.headers["If-Range"] == version
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if is_resumed else 0
            state.starts.append(start)
            self.send_response(206 if is_resumed else 200)
            self.send_header("ETag", version)
            self.send_header("Content-Length", len(state.content) - start)
            self.send_header("Content-Range", f"bytes {start}-{len(state.content) - 1}/{len(state.content)}")
            self.end_headers()
            self.wfile.write(state.content[start : state.cut])

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()

        def declared():
            archive = catalogue.Archive(f"http://127.0.0.1:{running.server_port}/cellar.zip", state.checksum)
            return {"cellar": catalogue.DataSet("cellar", catalogue.FOOTAGE, (), archives=(archive,))}

        monkeypatch.setattr(catalogue, "all_data_sets", declared)
        yield state
        running.shutdown()


def test_a_broken_download_goes_on_and_is_checked_and_never_repeated(cli, server):
    server.checksum = f"sha256:{hashlib.sha256(server.content).hexdigest()}"
    server.cut = 2000
    assert "goes on from what is downloaded" in cli(*GET, status=1).err and not Path("data/cellar").exists()
    server.cut = None
    assert cli(*GET).json["status"] == "downloaded" and cli(*GET).json["status"] == "present"
    assert server.starts == [0, 2000] and Path("data/cellar/wrapper/a.png").read_bytes() == PICTURE
    assert [path.name for path in Path("data").iterdir()] == ["cellar"]


def test_a_file_that_changed_meanwhile_is_downloaded_anew(cli, server):
    server.cut = 2000
    cli(*GET, status=1)
    server.cut, server.content = None, zipped({"b.png": PICTURE[::-1]})
    cli(*GET)
    assert server.starts == [0, 0] and Path("data/cellar/b.png").read_bytes() == PICTURE[::-1]


def test_a_wrong_hash_leaves_nothing_to_resume_from(cli, server):
    server.checksum = "md5:" + "0" * 32
    for _ in range(2):
        assert "not the published" in cli(*GET, status=1).err
    assert server.starts == [0, 0] and not Path("data/cellar").exists()


@pytest.mark.parametrize("name", ["../outside.txt", "a/../../outside.txt", "..\\outside.txt", "{here}/outside.txt"])
def test_a_member_that_points_outside_is_refused(cli, server, name):
    server.content = zipped({"a.png": PICTURE, name.format(here=Path.cwd()): b"x"})
    assert "points outside its folder" in cli(*GET, status=2).err
    assert not list(Path().rglob("*outside.txt")) and not list(Path().rglob("a.png"))


def test_a_page_in_place_of_the_archive_is_refused(cli, server):
    server.content = b"<html>Please log in</html>"
    assert "not a zip file" in cli(*GET, status=2).err


def test_a_set_without_a_direct_address_says_where_to_ask_and_where_it_goes(cli):
    assert not catalogue.all_data_sets()["exdark"].archives
    out = cli("data", "get", "ExDark", "--data", "sets").out
    assert all(words in out for words in ("github.com/cs-chan", "sets/exdark", "imageclasslist.txt", "non-commercial"))
    assert not Path("sets").exists()
