"""The kernel is the boundary. A worker confines itself before it starts a thread or takes a command."""

import os
import site
import socket
import sys
import sysconfig
from collections.abc import Callable
from functools import cache

import chunkers
import rlm_mcp
from rlm_mcp.worker.confinement import reviewed


@cache
def library_folders() -> tuple[str, ...]:
    """Where Python code is imported from. Not sys.path: an editable install puts a whole checkout there."""
    folders = [
        sysconfig.get_path("stdlib"),
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        *(path for path in sys.path if path.endswith(("-packages", "lib-dynload"))),
        *rlm_mcp.__path__,
        *chunkers.__path__,
        *(sysconfig.get_config_var("TZPATH") or "/usr/share/zoneinfo").split(os.pathsep),
    ]
    real = [os.path.realpath(folder) for folder in folders]
    return tuple(folder for folder in dict.fromkeys([*folders, *real]) if os.path.isdir(folder))


def is_library(path: str) -> bool:
    """Whether the worker reads this path by itself, and not through the server."""
    folders = tuple(f"{folder}/" for folder in library_folders())
    return f"{os.path.normpath(path)}/".startswith(folders)


def confine() -> list[str]:
    """Confine this process and its children for good. Returns the layers that took hold."""
    return prepared()(library_folders())


def prepared() -> Callable[[tuple[str, ...]], list[str]]:
    """This system's way to confine a process, with its libraries checked and loaded."""
    if sys.platform == "linux":
        reviewed.check()
        from rlm_mcp.worker.confinement import linux

        return linux.confine
    if sys.platform == "darwin":
        from rlm_mcp.worker.confinement import macos

        return macos.confine
    return lambda libraries: []


def breaches(canary: str) -> list[str]:
    """What this process can still do that it should not. `canary` is a file of the user's."""

    def listen() -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))

    probes: dict[str, Callable[[], None]] = {
        "read a file outside the roots": lambda: os.close(os.open(canary, os.O_RDONLY)),
        "write a file": lambda: os.close(os.open(canary, os.O_WRONLY)),
        "open a socket": listen,
        "signal another process": lambda: os.kill(os.getppid(), 0),
    }
    possible = []
    for name, probe in probes.items():
        try:
            probe()
        except PermissionError:
            continue
        except OSError:
            pass  # It failed, but not because it was forbidden, which proves nothing.
        possible.append(name)
    return possible
