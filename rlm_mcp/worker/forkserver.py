"""A process that imports the worker once, and forks a keeper for each request. It never sees a session's data."""

import contextlib
import json
import os
import signal
import socket

from rlm_mcp.importing import kept_for_good
from rlm_mcp.protocol.options import Options

_REQUEST_BYTES = 2**16


def serve() -> Options:
    """Take requests on standard input until it ends. This returns only in a new keeper, with its options."""
    # If this fails, each worker fails in the same way, and its log says why.
    with contextlib.suppress(Exception), kept_for_good():
        from rlm_mcp.worker import confinement, loop  # noqa: F401

        confinement.prepared()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=0) as requests:
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, _REQUEST_BYTES, 4)
            if not request:
                os._exit(0)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    os.open(os.devnull, os.O_RDONLY)  # It takes the place of standard input.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    stream, files, shortcut, log = descriptors
    os.dup2(log, 2)
    os.close(log)
    os.write(2, b"%d\n" % os.getpid())
    options: Options = json.loads(request)
    options.update({"stream": (stream, stream), "files": files, "shortcut": shortcut})
    return options
