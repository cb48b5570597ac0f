import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from patray.corpus import fetch as fetching
from patray.corpus.fetch import Download, fetch
from patray.errors import PatrayError, Stopped, UsageError
from tests.corpus.documents import weekly, zipped

DATA = zipped({"a.xml": weekly(50)})


class Handler(BaseHTTPRequestHandler):
    """Follows the server's script: for each request, an error status or how many bytes to send."""

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        status, size = server.script.pop(0) if server.script else (200, None)
        if status != 200:
            return self.send_error(status)
        start *= server.ranges
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.data) - start))
        self.end_headers()
        return self.wfile.write(server.data[start:][:size])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.script, server.starts, server.ranges = DATA, [], [], True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        download = Download(
            "a.zip", f"http://127.0.0.1:{server.server_port}/a", hashlib.md5(DATA).hexdigest(), "us"
        )
        monkeypatch.setattr(fetching, "DATA_SETS", {"uspto-70k": download})
        monkeypatch.setattr(fetching, "RETRY_WAITS_S", (0,))
        monkeypatch.setattr(fetching, "PIECE_BYTES", 50)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_fetches_once_what_prepare_reads(cli, run, server, tmp_path):
    path = cli("fetch", "uspto-70k", "--out", tmp_path / "data", "--json").json["path"]
    assert [file.name for file in (tmp_path / "data").iterdir()] == ["a.zip"]
    assert len(run(path).rows) == 50
    assert fetch("uspto-70k", tmp_path / "data").downloaded == 0
    assert server.starts == [0]


@pytest.mark.parametrize("ranges", [True, False])
def test_resumes_within_a_run_and_across_runs(server, tmp_path, ranges):
    server.script, server.ranges = [(200, 100), (200, 130), (503, None), (503, None)], ranges
    with pytest.raises(Stopped, match="again to resume"):
        fetch("uspto-70k", tmp_path)
    assert not (tmp_path / "a.zip").exists()
    result = fetch("uspto-70k", tmp_path)
    assert Path(result.path).read_bytes() == DATA
    assert result.downloaded == len(DATA) - 230 * ranges


def test_a_wrong_checksum_is_discarded(server, tmp_path):
    server.data = DATA[::-1]
    with pytest.raises(PatrayError, match="wrong checksum"):
        fetch("uspto-70k", tmp_path)
    assert not list(tmp_path.iterdir())


def test_refusals(server, tmp_path):
    server.script = [(404, None)]
    with pytest.raises(PatrayError, match="answered 404"):
        fetch("uspto-70k", tmp_path)
    with pytest.raises(UsageError, match="non-commercial"):
        fetch("clef-ip", tmp_path)
    with pytest.raises(UsageError, match="there is uspto-70k"):
        fetch("uspto", tmp_path)
