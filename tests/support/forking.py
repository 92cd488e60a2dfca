"""Run `rlm-mcp` by forking a process that has its libraries imported, which is most of a start's work.

The command itself is the real one, with the test's folder and environment. The shared server, the examples, the hooks
and the tests of clients and of packaging start theirs as a host does. So does every test on macOS, where such a fork
is not safe.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection

COMMAND = [sys.executable, "-I", "-m", "rlm_mcp"]

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "aiohttp", *(f"rlm_mcp.cli.{name}" for name in ("serve", "install", "trace", "ask"))]
)


def start(words, cwd, env):
    """A process with a pipe each for its standard input and output."""
    if sys.platform != "linux":
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([*COMMAND, *words], cwd=cwd, env=env, **pipes)
    its_input, our_output = _pipe()
    our_input, its_output = _pipe()
    with its_input, its_output:
        process = _Forked(words, cwd, env, [its_input, its_output])
    process.stdin = our_output
    process.stdout = our_input
    return process


def run(words, cwd, env, stdin=""):
    """As `subprocess.run` with `capture_output` and `text`."""
    words = [*map(str, words)]
    if sys.platform != "linux":
        options = {"cwd": cwd, "env": env, "input": stdin}
        return subprocess.run([*COMMAND, *words], capture_output=True, text=True, **options)
    with _file_with(stdin) as given, _file_with("") as output, _file_with("") as errors:
        status = _Forked(words, cwd, env, [given, output, errors]).wait(150)
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(words, status, output.read(), errors.read())


def _pipe():
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")


def _file_with(text):
    file = tempfile.TemporaryFile("w+")  # noqa: SIM115
    file.write(text)
    file.seek(0)
    return file


class _Forked:
    """As much of a `subprocess.Popen` as tests use."""

    def __init__(self, words, cwd, env, streams):
        # Of all that holds a descriptor, only a Connection takes it along to another process.
        carriers = [Connection(os.dup(stream.fileno())) for stream in streams]
        self._process = _FORKS.Process(target=_main, args=(words, cwd, env, carriers))
        self._process.start()
        self.pid = self._process.pid
        for carrier in carriers:
            carrier.close()

    def send_signal(self, signal):
        if self._process.is_alive():
            os.kill(self.pid, signal)

    def wait(self, seconds):
        self._process.join(seconds)
        if self._process.is_alive():
            raise subprocess.TimeoutExpired("rlm-mcp", seconds)
        return self._process.exitcode


def _main(words, cwd, env, carriers):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, carrier in enumerate(carriers):
        with carrier:
            os.dup2(carrier.fileno(), descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["rlm-mcp", *words]
    runpy.run_module("rlm_mcp", run_name="__main__")
