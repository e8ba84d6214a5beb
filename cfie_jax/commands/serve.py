"""`cfie serve`."""

import argparse
import socket

from cfie_jax.inference.extractor import load
from cfie_jax.support.messages import CfieError, inform


def run(flags: argparse.Namespace) -> None:
    try:
        import uvicorn

        from cfie_jax.applying.service import make_app
    except ModuleNotFoundError as error:
        raise CfieError(f"serve needs {error.name}. Install the extra: pip install '.[serve]'") from error
    if min(flags.max_body, flags.max_queue) < 1 or not 0 <= flags.port < 1 << 16:
        raise CfieError("--max_body and --max_queue must be at least 1, and --port from 0 to 65535.")
    extractor, failures = load(flags.model, flags.entities), list[Exception]()

    def stop(error: Exception) -> None:
        failures.append(error)
        server.should_exit = True

    app = make_app(extractor, flags.max_body, flags.max_queue, stop)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))
    is_ipv6 = ":" in flags.host
    with socket.create_server(
        (flags.host, flags.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
    ) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{f'[{flags.host}]' if is_ipv6 else flags.host}:{listening.getsockname()[1]}"
        inform(f"Listening on {address}, and warming up. The API is described at {address}/docs")
        server.run([listening])
    if failures:
        raise failures[0]
