"""Downloads over a connection that breaks."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nas_gym import DataError
from nas_gym.data import downloads

BODY = bytes(range(250)) * 4


def test_a_download_retries_and_resumes_its_partial_file(tmp_path, monkeypatch):
    starts = []

    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(BODY) - start)
            self.end_headers()
            self.wfile.write(BODY[start : start + 300])

    monkeypatch.setattr(downloads, "ATTEMPTS", 2)
    monkeypatch.setenv("NAS_GYM_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NAS_GYM_OFFLINE")
    with HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/file"
        file = downloads.Download(address, "file", "1 kB", hashlib.sha256(BODY).hexdigest())
        with pytest.raises(DataError, match="ended after 600 of 1,000 bytes"):
            file.fetch()
        assert file.fetch().read_bytes() == BODY
        server.shutdown()
    assert starts == [0, 300, 600, 900]
