"""The kernel on its own, with the RestrictedPython layer off. Each refusal has an unconfined twin that succeeds."""

import asyncio
import os
import socket
import subprocess
import sys
import textwrap

import pytest

from rlm_mcp.sandboxes import Sandbox
from rlm_mcp.settings import Settings
from tests.support.server import COMMAND, Server, can_confine, environment

needs_kernel = pytest.mark.skipif(not can_confine(), reason="this kernel cannot confine a worker")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux only")

# `posix` and `_socket` go straight to the kernel, past the worker's own `open`.
ATTEMPTS = {
    "read outside the roots": "posix.open(FILE, posix.O_RDONLY)",
    "list outside the roots": "posix.listdir(FOLDER)",
    "write": "posix.write(posix.open(FILE, posix.O_WRONLY), b'x')",
    "create": "posix.mkdir(FOLDER + '/new')",
    "truncate": "posix.truncate(FILE, 0)",
    "delete": "posix.unlink(FILE)",
    "change a mode": "posix.chmod(FILE, 0o777)",
    "change a time": "posix.utime(FILE, (0, 0))",
    "connect by TCP": "_socket.socket().connect(('127.0.0.1', PORT))",
    "send by UDP": "_socket.socket(type=_socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))",
    "start a program": "import subprocess, sys; subprocess.run([sys.executable, '-c', ''], check=True)",
    "signal": "posix.kill(BYSTANDER, 15)",
    "leave the process group": "import os; os.setpgid(0, 0)",
}
LINUX_ATTEMPTS = {
    "read another's environment": "posix.open(f'/proc/{BYSTANDER}/environ', posix.O_RDONLY)",
    "signal by a descriptor's owner": "import fcntl; fcntl.fcntl(posix.pipe()[0], fcntl.F_SETOWN, BYSTANDER)",
    "share memory past the limit": "import mmap; mmap.mmap(-1, 2**20)",
}


@pytest.fixture
def targets(tmp_path, home, monkeypatch):
    monkeypatch.setenv("RLM_HOME", str(home))
    (tmp_path / "file").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as listener, subprocess.Popen(["sleep", "60"]) as bystander:
        yield {
            "FILE": str(tmp_path / "file"),
            "FOLDER": str(tmp_path),
            "PORT": listener.getsockname()[1],
            "BYSTANDER": bystander.pid,
        }
        bystander.kill()


@pytest.fixture(scope="module")
def loop():
    """Its first sandbox is spawned and the others are forked, as in a server."""
    with asyncio.Runner() as runner:
        yield runner


async def run_unguarded(code, sandbox):
    box = Sandbox(Settings(sandbox=sandbox), guarded=False)
    try:
        await box.started()
        return await box.run(
            {"task": {"do": "rlm_exec", "code": code}, "step": 1, "room": 4000, "seconds": 60}
        )
    finally:
        await box.close()


@needs_kernel
@pytest.mark.parametrize(
    "attempt",
    [
        *(pytest.param(code, id=name) for name, code in ATTEMPTS.items()),
        *(pytest.param(code, id=name, marks=on_linux) for name, code in LINUX_ATTEMPTS.items()),
    ],
)
def test_the_kernel_refuses_what_its_unconfined_twin_can_do(attempt, targets, loop):
    code = f"import posix, _socket; globals().update({targets!r})\n{attempt}"
    confined = loop.run(run_unguarded(code, "confined"))
    assert confined["facts"]["error"] == "PermissionError"
    twin = loop.run(run_unguarded(code, "unconfined"))
    assert twin["state"] == "ok", twin["text"]


@needs_kernel
def test_a_servers_first_sandbox_which_is_not_forked_is_refused_the_same(targets):
    attempts = ATTEMPTS | (LINUX_ATTEMPTS if sys.platform == "linux" else {})
    code = f"""import posix, _socket; globals().update({targets!r})
for name, attempt in {attempts!r}.items():
    try: exec(attempt)
    except PermissionError: print(name)"""
    assert asyncio.run(run_unguarded(code, "confined"))["text"].startswith("\n".join(attempts))


@needs_kernel
def test_a_worker_gets_no_key_from_the_environment(start):
    server = start(api_key="sk-never-shown", OPENAI_API_KEY="sk-never-shown")
    assert "sk-never" not in str(server.value("dict(__import__('os').environ)"))


@needs_kernel
@on_linux
@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as a user who is not root")
def test_it_works_for_a_user_who_is_not_root(tmp_path):
    # The one capability that is kept lets the user reach a Python under root's own folder. Landlock overrides it.
    as_nobody = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
    ]
    (tmp_path / "work").mkdir()
    (tmp_path / "work/a.txt").write_text("inside")
    (tmp_path / "outside").write_text("outside")
    tmp_path.chmod(0o777)
    server = Server(tmp_path / "work", environment(tmp_path / "home"), [*as_nobody, *COMMAND])
    try:
        assert server.value("[__import__('os').geteuid(), open('a.txt').read()]") == [65534, "inside"]
        assert server.error("import posix; posix.open('../outside', 0)") == "PermissionError"
    finally:
        server.stop()


@needs_kernel
@on_linux
def test_where_the_kernel_cannot_confine_no_code_runs(workspace, home):
    without_landlock = textwrap.dedent("""
        import errno, os, sys, seccompy
        calls = seccompy.Filter()
        calls.errno("landlock_create_ruleset", errno.ENOSYS)
        calls.load()
        os.execv(sys.argv[1], sys.argv[1:])
    """)
    command = [sys.executable, "-c", without_landlock, *COMMAND]
    refusing = Server(workspace, environment(home), command)
    consenting = Server(workspace, environment(home, sandbox="unconfined"), command)
    try:
        reply = refusing.run("print(6 * 7)")
        assert (
            reply.is_error and "42\n" not in reply and "WSL2" in reply and "RLM_SANDBOX=unconfined" in reply
        )
        assert 0 < reply.text.find("RLM_SANDBOX=container") < reply.text.find("WSL2")
        reply = consenting.run("print(6 * 7)")
        assert "42\n" in reply and "UNCONFINED" in reply.footer
    finally:
        refusing.stop()
        consenting.stop()
