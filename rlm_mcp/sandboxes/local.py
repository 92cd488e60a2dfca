"""The local kind of sandbox: a child process of the server."""

import asyncio
import contextlib
import json
import os
import signal
import site
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from rlm_mcp import home
from rlm_mcp.protocol.options import Limits, Options
from rlm_mcp.protocol.stream import WINDOW_BYTES
from rlm_mcp.sandboxes import bytecode
from rlm_mcp.sandboxes.bypass import Bypass
from rlm_mcp.sandboxes.connection import Connection, StreamConnection
from rlm_mcp.settings import Settings

BOOT = (
    "import site, sys; [*map(site.addsitedir, sys.argv[2:])]; from rlm_mcp.worker.start import main; main()"
)

ENVIRONMENT = {
    # Huge pages for large allocations: loading and forking are mostly page faults otherwise.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # macOS would abort a standby that first uses a system framework after a fork with threads.
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
}

_launchers: WeakKeyDictionary[asyncio.AbstractEventLoop, "_Launcher"] = WeakKeyDictionary()

_Watch = Callable[[Connection], Coroutine[None, None, None]]
"""Keeps a keeper's log in its connection, and returns when nothing of its sandbox is left."""


async def start(limits: Limits, settings: Settings) -> Connection:
    bytecode.compile_in_background()
    stream, keepers_stream = socket.socketpair()
    files, keepers_files = socket.socketpair()
    shortcut, workers_shortcut = socket.socketpair()
    with keepers_stream, keepers_files, workers_shortcut:
        options = Options(
            limits=limits,
            stream=(keepers_stream.fileno(), keepers_stream.fileno()),
            files=keepers_files.fileno(),
            shortcut=workers_shortcut.fileno(),
            shares_files=True,
            canary=canary_file(),
        )
        descriptors = [keepers_stream.fileno(), keepers_files.fileno(), workers_shortcut.fileno()]
        launcher = _launchers.setdefault(asyncio.get_running_loop(), _Launcher())
        watch = await launcher.launch(options, descriptors)
    reader, writer = await asyncio.open_unix_connection(sock=stream, limit=WINDOW_BYTES)
    return _Child(watch, reader, writer, Bypass(files, shortcut))


def keeper_command(options: Options | None) -> list[str]:
    # -I leaves out the user's own site folder, where rlm-mcp may be installed.
    user_site = [path for path in sys.path if path == site.USER_SITE]
    return [sys.executable, *python_arguments(options), *user_site]


def python_arguments(options: Options | None) -> list[str]:
    return ["-I", "-X", "utf8", "-c", BOOT, json.dumps(options)]


def canary_file() -> str:
    """A file of the user's, which the worker must fail to open."""
    canary = home.private_folder() / "canary"
    if not canary.exists():
        canary.touch(0o600)
    return str(canary)


class _Child(StreamConnection):
    """The keeper as a process of this machine."""

    def __init__(
        self,
        watch: _Watch,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        bypass: Bypass,
    ) -> None:
        super().__init__(reader, writer)
        self.bypass = bypass
        self._watching = asyncio.create_task(watch(self))

    async def close(self) -> None:
        self._writer.transport.abort()
        await asyncio.shield(self._watching)


class _Launcher:
    """Starts the keepers of one event loop. A fork spares each the imports, which are most of a start."""

    def __init__(self) -> None:
        self._starts = 0
        self._fork_server: socket.socket | None = None

    async def launch(self, options: Options, descriptors: list[int]) -> _Watch:
        self._starts += 1
        # Most servers have one session, beside which a fork server would only hold memory. Only Linux has the kind
        # of socket that keeps one request apart from the next.
        if self._starts == 1 or sys.platform != "linux":
            keeper = await _spawn(options, stdin=DEVNULL, stderr=PIPE, pass_fds=descriptors)
            return partial(_watch_spawned, keeper)
        if not self._fork_server:
            self._fork_server, requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._serving = asyncio.create_task(self._serve(self._fork_server, requests))
        log, keepers_log = socket.socketpair()
        with keepers_log:
            request = json.dumps(options).encode()
            socket.send_fds(self._fork_server, [request], [*descriptors, keepers_log.fileno()])
        return partial(_watch_forked, log)

    async def _serve(self, ours: socket.socket, requests: socket.socket) -> None:
        """Run a fork server until it dies, or the event loop ends. It leaves when its socket is closed."""
        try:
            with requests:
                process = await _spawn(None, stdin=requests, stderr=DEVNULL)
            try:
                await process.wait()
            finally:
                ours.close()
                await process.wait()
        finally:
            ours.close()
            self._fork_server = None
            del self._serving  # It would keep its event loop in `_launchers` for good.


async def _spawn(options: Options | None, **streams: Any) -> Process:
    return await asyncio.create_subprocess_exec(
        *keeper_command(options), stdout=DEVNULL, env=ENVIRONMENT, cwd="/", start_new_session=True, **streams
    )


async def _watch_spawned(keeper: Process, connection: Connection) -> None:
    assert keeper.stderr
    await connection.keep_log(keeper.stderr)
    if await keeper.wait() < 0:
        kill_session(keeper.pid)


async def _watch_forked(log: socket.socket, connection: Connection) -> None:
    """Such a keeper is not our child. Its log begins with its pid, and ends when it does."""
    errors, writer = await asyncio.open_unix_connection(sock=log)
    with contextlib.closing(writer):
        pid = await errors.readline()
        await connection.keep_log(errors)
    if pid:
        kill_session(int(pid))


def kill_session(leader: int) -> None:
    """End what is left of a sandbox, in case something has killed the keeper, whose job that was."""
    import psutil

    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if pid and os.getsid(pid) == leader:
                os.killpg(os.getpgid(pid), signal.SIGKILL)
