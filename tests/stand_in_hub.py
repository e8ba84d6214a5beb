"""A stand-in for the Hugging Face hub on loopback. The real client talks to it, with a cache of its own."""

import contextlib
import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

COMMIT = "c0ffee12" * 5


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@contextlib.contextmanager
def serving(name, files, folder, monkeypatch):
    """Serves `files` as COMMIT of the repository `name`, which `main` and `v1` point at.

    The state notes what is `asked` for. Requests get the statuses in `failures` first, and 503 while it `is_down`.
    """
    state = SimpleNamespace(files=files, commits={COMMIT: files}, main=COMMIT, asked=[], failures=[], is_down=False)

    def answer(path):
        if listing := re.fullmatch(f"/api/models/{name}(?:/revision/(.+))?", path):
            commit = listing[1] if listing[1] in state.commits else state.main
            siblings = [{"rfilename": file} for file in state.commits[commit]]
            return 200, json.dumps({"id": name, "sha": commit, "siblings": siblings}).encode(), commit, ""
        if not (asked := re.fullmatch(f"/{name}/resolve/([^/]+)/(.+)", path)):
            return 404, b"", "", "RepoNotFound"
        commit = asked[1] if asked[1] in state.commits else state.main
        content = state.commits[commit].get(asked[2])
        return (404, b"", commit, "EntryNotFound") if content is None else (200, content, commit, "")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            status, content, commit, error = answer(self.path)
            if state.is_down or state.failures:
                status, content, error = 503 if state.is_down else state.failures.pop(), b"", ""
            self.send_response(status)
            headers = {"X-Repo-Commit": commit, "X-Error-Code": error, "Content-Length": len(content)}
            for key, value in (headers | {"ETag": hashlib.sha256(content).hexdigest()}).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint, connect = f"http://127.0.0.1:{server.server_port}", socket.create_connection

        def connect_to_stand_in(address, *arguments, **options):
            if address != server.server_address:
                pytest.fail(f"a request would have gone to {address}")
            return connect(address, *arguments, **options)

        monkeypatch.setattr(socket, "create_connection", connect_to_stand_in)
        # The client makes these two from HF_ENDPOINT when it is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # Between its retries.
        monkeypatch.setenv("CFIE_CACHE", str(folder / "cache"))
        yield state
        server.shutdown()
