"""The kinds of sandbox as the tests set them up, and a way to find a sandbox's processes in any of them."""

import contextlib
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from tests.support import cluster, containers
from tests.support.server import FORKED, Server, environment

KINDS = ["local", "piped", "container", pytest.param("ray", marks=pytest.mark.sandboxes)]
"""The piped kind has only a byte stream, as a container in a virtual machine has."""

_OVER_PIPES = [sys.executable, "-I", Path(__file__).parents[1] / "worker/serve_over_pipes.py"]


@dataclass
class Kind:
    name: str
    settings: dict = field(default_factory=dict)
    command: list = field(default_factory=lambda: FORKED)

    def server(self, workspace, home, **settings):
        return Server(
            workspace, environment(home, **{"memory_mb": 300, **self.settings, **settings}), self.command
        )


@contextlib.contextmanager
def running(name):
    if name == "local":
        yield Kind(name)
    elif name == "piped":
        yield Kind(name, command=_OVER_PIPES)
    elif name == "ray":
        if cluster.obstacle():
            pytest.skip(cluster.obstacle())
        with cluster.two_nodes() as nodes:
            yield Kind(name, nodes.settings)
    else:
        if containers.obstacle():
            pytest.skip(containers.obstacle())
        with containers.podman() as engine:
            yield Kind(name, engine.settings)


def worker_of(server, **session):
    """The pid that a worker knows may be a container's own, so it is found by that pid and its namespace."""
    look = "[__import__('os').getpid(), __import__('sys').platform == 'linux' and __import__('posix').readlink('/proc/self/ns/pid')]"
    pid, namespace = server.value(look, **session)
    if not namespace or namespace == os.readlink("/proc/self/ns/pid"):
        return psutil.Process(pid)
    return next(process for process in psutil.process_iter() if _identity(process) == (pid, namespace))


def _identity(process):
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        pids = status.partition("NSpid:")[2].partition("\n")[0].split()
        return int(pids[-1]), os.readlink(f"/proc/{process.pid}/ns/pid")
    return None
