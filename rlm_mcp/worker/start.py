"""Where a sandbox begins. Its one argument is the Options, as JSON, or null to be a fork server.

Its standard input and output are the stream to the server, unless the options name other descriptors.
"""

import contextlib
import json
import os
import resource
import socket
import sys
from typing import NoReturn

from rlm_mcp.importing import kept_for_good
from rlm_mcp.protocol.options import Options
from rlm_mcp.worker import forkserver
from rlm_mcp.worker.keeper import Keeper, fork_worker
from rlm_mcp.worker.relay import Relay

_OPEN_FILES = 4096


def main() -> None:
    options: Options = json.loads(sys.argv[1]) or forkserver.serve()
    if "meeting_point" in options:
        _meet_server(options)
    stream = options.get("stream", (0, 1))
    files = options.get("files")
    _allow_many_open_files()
    keepers_end, workers_end = socket.socketpair()
    # The keeper splits off first, while this process is still small.
    if group := fork_worker():
        workers_end.close()
        _blank_out([options.get("shortcut")])
        keeper = Keeper(group, options["limits"]["memory_mb"])
        try:
            Relay(keeper, keepers_end, stream, files).run()
        finally:
            keeper.end_all()
        os._exit(0)
    keepers_end.close()
    _blank_out([*stream, files])
    _become_worker(workers_end, options)


def _meet_server(options: Options) -> None:
    """In a virtual machine or under gVisor this fails, and then everything goes over the stream."""
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_UNIX) as files,
        socket.socket(socket.AF_UNIX) as shortcut,
    ):
        files.connect(options["meeting_point"])
        shortcut.connect(options["meeting_point"])
        options["files"] = files.detach()
        options["shortcut"] = shortcut.detach()


def _allow_many_open_files() -> None:
    """Each link is a descriptor, and macOS starts a process with room for 256."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed < _OPEN_FILES:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, most), most))


def _blank_out(descriptors: list[int | None]) -> None:
    """These are the other process's. Closing them could free the numbers of the standard streams."""
    with open(os.devnull, "r+b") as nowhere:
        for descriptor in descriptors:
            if descriptor is not None:
                os.dup2(nowhere.fileno(), descriptor)


def _become_worker(channel: socket.socket, options: Options) -> NoReturn:
    # Threads that a numeric library starts on import would not survive in a standby. Those of Accelerate, which
    # numpy uses on a Mac, would crash it.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")
    with kept_for_good():
        from rlm_mcp.worker.loop import serve

    serve(channel, options)
