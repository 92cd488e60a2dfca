"""Run `rlm-mcp` or an example by forking a process that has the libraries imported, which is most of a start's work.

The program itself is the real one, with the test's folder and environment. The shared server, the examples' servers,
the hooks and the tests of packaging start as a host starts them. So does everything on macOS, where such a fork is
not safe.
"""

import contextlib
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-I", "-m", "rlm_mcp"]

_CAN_FORK = sys.platform == "linux"
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "aiohttp", *(f"rlm_mcp.cli.{name}" for name in ("serve", "install", "trace", "ask"))]
)
_STREAMS = ("stdin", "stdout", "stderr")
_RELAY = '/bin/cat <"$2" & /bin/cat >"$1"; wait'


def start(words, cwd, env, pipes=("stdin", "stdout")):
    """As `subprocess.Popen` of rlm-mcp, with a pipe for each of those streams."""
    if not _CAN_FORK:
        return subprocess.Popen([*COMMAND, *words], cwd=cwd, env=env, **dict.fromkeys(pipes, subprocess.PIPE))
    with _named_pipes(pipes) as paths:
        process = _Forked(words, cwd, env, paths)
        for name, path in paths.items():
            setattr(process, name, path.open("wb" if name == "stdin" else "rb"))
    return process


@contextlib.contextmanager
def server_command(cwd, env):
    """For a client that starts its server itself. The command may be run once."""
    if not _CAN_FORK:
        yield COMMAND
        return
    with _named_pipes(_STREAMS[:2]) as paths:
        process = _Forked([], cwd, env, paths)
        try:
            yield ["/bin/sh", "-c", _RELAY, "sh", *map(str, paths.values())]
        finally:
            process.terminate()
            process.wait(60)


def run(words, cwd, env, stdin="", script=None):
    """As `subprocess.run` of rlm-mcp or of `script`, with `capture_output` and `text`."""
    words = [*map(str, words)]
    if not _CAN_FORK:
        command = [sys.executable, script] if script else COMMAND
        return subprocess.run(
            [*command, *words], cwd=cwd, env=env, input=stdin, capture_output=True, text=True
        )
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in _STREAMS}
        paths["stdin"].write_text(stdin)
        status = _Forked(words, cwd, env, paths, script).wait(150)
        return subprocess.CompletedProcess(words, status, *(paths[name].read_text() for name in _STREAMS[1:]))


@contextlib.contextmanager
def _named_pipes(names):
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            os.mkfifo(Path(folder, name))
        yield {name: Path(folder, name) for name in names}


class _Forked:
    """As much of a `subprocess.Popen` as tests use."""

    def __init__(self, words, cwd, env, paths, script=None):
        self._process = _FORKS.Process(target=_main, args=(words, cwd, env, paths, script))
        self._process.start()
        self.pid = self._process.pid
        self.terminate = self._process.terminate

    def send_signal(self, signal):
        if self._process.is_alive():
            os.kill(self.pid, signal)

    def wait(self, seconds):
        self._process.join(seconds)
        if self._process.is_alive():
            raise subprocess.TimeoutExpired("rlm-mcp", seconds)
        return self._process.exitcode


def _main(words, cwd, env, paths, script):
    for name, path in paths.items():
        with path.open("rb" if name == "stdin" else "wb") as stream:
            os.dup2(stream.fileno(), _STREAMS.index(name))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["rlm-mcp", *words]
    if script:
        sys.path.insert(0, str(script.parent))
        runpy.run_path(str(script), run_name="__main__")
    else:
        runpy.run_module("rlm_mcp", run_name="__main__")
