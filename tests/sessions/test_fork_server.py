"""From its second sandbox on, a server forks them from a process that has the worker imported."""

import asyncio
import signal
import sys

import psutil
import pytest

from rlm_mcp.sandboxes import Sandbox
from rlm_mcp.settings import Settings
from tests.support.kinds import worker_of
from tests.support.server import is_alive, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each sandbox starts anew")


def test_forked_sandboxes_share_nothing_survive_kills_and_end_with_the_server(start):
    server = start()
    draws = {server.value("__import__('random').random()", session=name) for name in "abcd"}
    assert len(draws) == 4
    worker, other = (worker_of(server, session=name) for name in "cd")
    fork_server = worker.parent().parent()
    assert fork_server == other.parent().parent() and fork_server.ppid() == server.process.pid
    spawned = worker_of(server, session="a")
    assert wait_until(lambda: worker.num_fds() == spawned.num_fds())

    fork_server.kill()
    wait_until(lambda: not fork_server.is_running())
    assert [server.value("6 * 7", session=name) for name in "cefg"] == [42] * 4

    idle_seconds = worker.cpu_times().user
    busy = server.begin("rlm_exec", code="sum(range(10**12))", session="c")
    wait_until(lambda: worker.cpu_times().user > idle_seconds + 0.1)
    worker.parent().kill()
    assert server.finish(busy).is_error
    assert wait_until(lambda: not is_alive(worker))

    processes = [other, other.parent(), *server.descendants()]
    server.stop(signal.SIGKILL)
    assert wait_until(lambda: not any(map(is_alive, processes)))


def test_the_fork_server_ends_with_its_event_loop(home, monkeypatch):
    monkeypatch.setenv("RLM_HOME", str(home))
    before = set(psutil.Process().children())

    async def start_three():
        for _ in range(3):
            sandbox = Sandbox(Settings(sandbox="unconfined"))
            await sandbox.started()
            await sandbox.close()
        return set(psutil.Process().children()) - before

    (fork_server,) = asyncio.run(start_three())
    assert not is_alive(fork_server)
