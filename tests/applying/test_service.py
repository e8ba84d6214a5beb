"""`cfie serve` as a real process on loopback, and its queue."""

import asyncio
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cfie_jax
from cfie_jax.applying.service import RequestQueue
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

pytestmark = pytest.mark.xdist_group("applying")
SECRET = "Ada near Sorn"


def ask(port, path, body=None, **options):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    content = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(
        "GET" if body is None else "POST", path, content, {"Content-Type": "application/json"}, **options
    )
    response = connection.getresponse()
    return response.status, response.read().decode()


def begun(port, body):
    """Sends all of a request but its body, and returns once the server waits for that."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = f"Host: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
    connection.sendall(f"POST /predict HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert connection.recv(999).startswith(b"HTTP/1.1 100")
    return connection


def test_a_server_from_its_start_to_sigterm(raw_tagger):
    command = ["serve", "--model", raw_tagger, "--port", "0", "--max_body", "2000", "--max_queue", "8"]
    with subprocess.Popen(
        [sys.executable, "-m", "cfie_jax.main", *command], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            while (health := ask(port, "/health"))[0] == 503:
                time.sleep(0.05)
            assert json.loads(health[1])["labels"] == ["LOC", "ORG", "PER"]
            assert ask(port, "/docs")[0] == 200 and "/predict" in json.loads(ask(port, "/openapi.json")[1])["paths"]

            texts = [f"{'the ' * count}{SECRET}" for count in range(24)]
            with ThreadPoolExecutor(4) as clients:
                answers = list(
                    clients.map(lambda text: ask(port, "/predict", {"texts": [text], "rule": "plain"}), texts)
                )
            expected = [[(span.start, span.label) for span in each.spans] for each in cfie_jax.load(raw_tagger)(texts)]
            records = [json.loads(body)["records"][0] for _, body in answers]
            assert [[(span["start"], span["label"]) for span in each["spans"]] for each in records] == expected
            strict = json.loads(ask(port, "/predict", {"texts": [{"id": 7, "text": SECRET}, None], "threshold": 1})[1])
            assert [(each["id"], each["spans"]) for each in strict["records"]] == [("7", []), ("2", [])]

            for wrong in (
                {"texts": [SECRET], "rule": "x"},
                {"texts": [SECRET], "threshold": 2},
                {"text": SECRET},
                b"{",
            ):
                status, body = ask(port, "/predict", wrong)
                assert status == 422 and SECRET not in body
            assert ask(port, "/predict", {"texts": ["x" * 2000]})[0] == 413
            assert ask(port, "/predict", iter([b" " * 2001]), encode_chunked=True)[0] == 413

            body = json.dumps({"texts": [SECRET]}).encode()
            taken = [begun(port, body) for _ in range(8)]
            assert (
                ask(port, "/predict", body) == (503, '{"detail":"The queue is full."}')
                and ask(port, "/health")[0] == 200
            )
            server.terminate()
            time.sleep(0.3)
            for connection in taken:
                connection.sendall(body)
            assert all(b'"label": "PER"' in connection.makefile("rb").read() for connection in taken)
            assert server.wait(60) in (0, -signal.SIGTERM) and server.stderr.read() == "Ready.\n"
        finally:
            server.kill()


def test_waiting_requests_share_a_batch_and_only_a_faulty_one_fails():
    calls = []

    def predict(records, rule, threshold):
        calls.append("".join(each.text for each in records))
        if "!" in calls[-1]:
            raise CfieError("no")
        return records

    async def main(asked):
        queue = RequestQueue(predict)
        worker = asyncio.create_task(queue.run())
        asking = (queue.ask([Record("1", text)], (rule, None)) for text, rule in asked)
        answers = await asyncio.gather(*asking, return_exceptions=True)
        worker.cancel()
        return [str(each) if isinstance(each, CfieError) else each[0].text for each in answers]

    assert asyncio.run(main(zip("abc!d", [None, "plain", None, "plain", None], strict=True))) == [*"abc", "no", "d"]
    assert calls == ["acd", "b!", "b", "!"]
