"""The Ray driver of one server. Each sandbox is one task, which lasts as long as the sandbox does.

Its standard input is a socket, on which the server passes a further one for each sandbox. It ends with the server,
and Ray then ends its tasks.
"""

import asyncio
import contextlib
import json
import logging
import os
import socket
import threading
import time
from concurrent.futures import Future
from typing import Any, NoReturn

import ray

from rlm_mcp.errors import RlmError
from rlm_mcp.protocol.options import Limits
from rlm_mcp.sandboxes import cluster_node
from rlm_mcp.sandboxes.cluster import HOW_TO_START, Ended, Placed
from rlm_mcp.sandboxes.fingerprint import fingerprint

_CONNECTING_SECONDS = 5
_LOG_CHARACTERS = 1000
_POLL_SECONDS = 2

# A sandbox is idle most of the time, so only its memory counts. A lost one is resumed by the server, not by Ray.
_host = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy="SPREAD")(cluster_node.host)
_nodes: dict[asyncio.StreamWriter, str] = {}
"""The node of each sandbox that has been placed, by its line to the server."""


def main() -> NoReturn:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    threading.Thread(target=_watch_nodes, args=[loop], daemon=True).start()
    server = socket.socket(fileno=0)
    serving: set[Future[None]] = set()
    while True:
        _, lines, _, _ = socket.recv_fds(server, 1, 1)
        if not lines:
            os._exit(0)
        served = asyncio.run_coroutine_threadsafe(_serve(socket.socket(fileno=lines[0])), loop)
        # The loop holds a task weakly, so one that waits for its line would be collected as garbage.
        serving.add(served)
        served.add_done_callback(serving.discard)


async def _serve(line: socket.socket) -> None:
    orders, news = await asyncio.open_unix_connection(sock=line)
    with contextlib.closing(news):
        try:
            limits: Limits = json.loads(await orders.readline())
            _connect()
            task = _host.options(memory=limits["memory_mb"] * 2**20).remote(limits, fingerprint())
            await _report_on(task, orders, news)
        except Exception as error:
            _tell(news, Ended(state="ended", log=_worded(error)))
        finally:
            _nodes.pop(news, None)


def _connect() -> None:
    if ray.is_initialized():
        return
    address = os.environ["RAY_ADDRESS"]
    host, _, port = address.rpartition(":")
    try:
        if host:
            # Ray itself would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECTING_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise RlmError(f"No Ray cluster can be joined at {address} ({error}). {HOW_TO_START}") from None


async def _report_on(task: Any, orders: asyncio.StreamReader, news: asyncio.StreamWriter) -> None:
    """Pass on what the task yields. If the server hangs up first, take the task out of Ray's queue."""
    hanging_up = asyncio.create_task(orders.read())
    hanging_up.add_done_callback(lambda _: ray.cancel(task))
    async for result in task:
        line: Placed | Ended = await result
        if line["state"] == "placed":
            _nodes[news] = line["node"]
        _tell(news, line)


def _watch_nodes(loop: asyncio.AbstractEventLoop) -> NoReturn:
    """Ray marks a silent node as dead in seconds, but would take minutes to fail the tasks on it."""
    while True:
        time.sleep(_POLL_SECONDS)
        with contextlib.suppress(Exception):  # Without its cluster, Ray soon ends this process.
            if _nodes:
                dead = {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
                loop.call_soon_threadsafe(_give_up_on, dead)


def _give_up_on(dead: set[str]) -> None:
    for news, node in _nodes.items():
        if node in dead:
            _tell(news, Ended(state="ended", log="Ray has lost its node."))
            news.close()


def _tell(news: asyncio.StreamWriter, line: Placed | Ended) -> None:
    if not news.is_closing():
        news.write(json.dumps(line).encode() + b"\n")


def _worded(error: Exception) -> str:
    cause = getattr(error, "cause", error)  # What a task raised on its node.
    if isinstance(cause, RlmError):
        return str(cause)
    return (
        "Ray could not keep the sandbox. Ask the user to check `ray status`, and that each node has rlm-mcp installed. "
        f"Ray says: {str(error)[-_LOG_CHARACTERS:]}"
    )
