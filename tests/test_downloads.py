"""Downloads over a connection that breaks, and from a server that is busy."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from nas_gym import DataError
from nas_gym.data import downloads

BODY = bytes(range(250)) * 4
NOON = "Mon, 02 Mar 2026 12:00:00 GMT"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Each of its `answers` is a number of bytes to send, or a status with its headers."""
    state = SimpleNamespace(answers=[], starts=[], waits=[], ranges=True)

    class Scripted(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if state.ranges else 0
            state.starts.append(start)
            answer = state.answers.pop(0) if state.answers else len(BODY)
            if isinstance(answer, int):
                status = 206 if start else 200
                headers = {"Content-Length": len(BODY) - start}
            else:
                status, headers = answer
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if isinstance(answer, int):
                self.wfile.write(BODY[start : start + answer])

    monkeypatch.setattr(downloads.time, "sleep", state.waits.append)
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NAS_GYM_OFFLINE")
    with HTTPServer(("127.0.0.1", 0), Scripted) as running:
        threading.Thread(target=running.serve_forever, args=(0.005,), daemon=True).start()
        address = f"http://127.0.0.1:{running.server_port}/file"
        state.file = downloads.Download(address, "file", "1 kB", hashlib.sha256(BODY).hexdigest())
        yield state
        running.shutdown()


def test_only_tries_in_a_row_without_progress_count(server):
    server.answers = [100, 0, (503, {}), 0, 0] * 9
    assert server.file.fetch().read_bytes() == BODY
    assert sorted(set(server.starts)) == list(range(0, 1000, 100))


def test_a_download_that_gave_up_carries_on_the_next_time(server):
    server.answers = [600, 0, 0, 0, 0, 0]
    with pytest.raises(DataError, match="ended after 600 of 1,000 bytes"):
        server.file.fetch()
    assert server.file.fetch().read_bytes() == BODY
    assert server.starts == [0, *[600] * 6]


def test_sending_the_same_bytes_again_is_no_progress(server):
    server.ranges = False
    server.answers = [300, 100] * 10
    with pytest.raises(DataError, match="the connection ended"):
        server.file.fetch()
    assert len(server.starts) == 1 + downloads.ATTEMPTS


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {"Retry-After": "42"}, 42),
        (503, {"Retry-After": NOON.replace("00:00", "01:30"), "Date": NOON}, 90),
        (503, {"Retry-After": "Sat, 01 Jan 2000 00:00:00 GMT"}, 0.2),
        (429, {"Retry-After": "soon"}, 0.2),
    ],
)
def test_a_busy_server_is_waited_for(server, status, headers, wait):
    server.answers = [(status, headers)]
    assert server.file.fetch().read_bytes() == BODY
    assert server.waits == [wait]


@pytest.mark.parametrize(
    ("answer", "message"),
    [((429, {"Retry-After": "7200"}), "try again in 7,200 seconds"), ((404, {}), "404")],
)
def test_a_long_wait_or_a_lasting_error_is_refused_at_once(server, answer, message):
    server.answers = [answer]
    with pytest.raises(DataError, match=message):
        server.file.fetch()
    assert server.waits == []
