import os
import signal
import sys

import psutil
import pytest

from rlm_mcp.guide import replies
from rlm_mcp.protocol import LEFT_SPINNING
from rlm_mcp.settings import Settings
from tests.support.server import is_alive, saved_step, wait_until

EARLIER = """
import random
from concurrent.futures import ThreadPoolExecutor
kept, squares, lines = [1], (n * n for n in range(9)), open('a.txt', 'rb', buffering=0)
pool = ThreadPoolExecutor(1); pool.submit(int).result()
random.seed(1); next(squares); lines.readline()
"""
SPOIL = "kept.append(2); next(squares); lines.readline(); random.random(); print('so far')\n"
LOOK = "[kept, next(squares), lines.readline().decode(), pool.submit(len, 'ab').result(), random.random()]"
KEPT = [[1, 2], 4, "3\n", 2, 0.8474337369372327]
ROLLED_BACK = [[1], 1, "2\n", 2, 0.13436424411240122]


def wait_until_reaped(worker):
    """The server learns of a death from the keeper, which has then seen it."""
    wait_until(lambda: not worker.is_running())


def fate(kept=False, recovered=True):
    """What a reply says of the variables, in today's words."""
    return replies.stopped("", 1, Settings(), kept=kept, recovered=recovered).lstrip(". ")


@pytest.fixture
def server(start, workspace, home):
    (workspace / "a.txt").write_text("1\n2\n3\n")
    server = start(memory_mb=200)
    server.ok("rlm_exec", code=EARLIER)
    (home / "config.toml").write_text("exec_timeout = 0.5\n")
    return server


@pytest.mark.parametrize(
    ("code", "kind", "named", "state"),
    [
        ("while True: pass", "timeout", "RLM_EXEC_TIMEOUT", KEPT),
        ("import re; re.match('(a+)+$', 'a' * 50 + '!')", "timeout", "RLM_EXEC_TIMEOUT", KEPT),
        ("sum(range(10**12))", "timeout", "RLM_EXEC_TIMEOUT", ROLLED_BACK),
        ("import time\nwhile True:\n try: time.sleep(9)\n except BaseException: pass", "timeout", "RLM_EXEC_TIMEOUT", ROLLED_BACK),
        ("import threading\ndef spin():\n while 1: pass\nt = threading.Thread(target=spin); t.start(); t.join()", "timeout", "RLM_EXEC_TIMEOUT", ROLLED_BACK),
        ("import os; os._exit(3)", "crash", "status 3", ROLLED_BACK),
        ("import faulthandler; faulthandler._read_null()", "crash", "Segmentation fault", ROLLED_BACK),
        ("import gc\n[o.socket.send(b'junk' * 9) for o in gc.get_objects() if type(o).__name__ == 'Link' and o.socket.fileno() > 0]; sum(range(10**12))", "protocol", "protocol", ROLLED_BACK),
    ],
    ids=["loop", "regex", "loop in C", "stubborn loop", "thread", "exit", "crash", "broken protocol"],
)  # fmt: skip
def test_a_runaway_cell_is_stopped_and_earlier_variables_are_intact(server, code, kind, named, state):
    reply = server.run(SPOIL + code)
    assert reply.is_error and reply.kind == kind
    assert named in reply and "so far" in reply and fate(kept=state is KEPT) in reply
    assert server.value(LOOK) == state
    assert wait_until(server.sandboxes_sleep)


@pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere the keeper watches memory, and rolls back in both cases"
)
def test_exhausted_memory_is_given_back(start):
    server = start(memory_mb=150)
    server.run("kept = iter('ab')")
    reply = server.run("hoard = []\nwhile True: hoard.append([0] * 1000)")
    assert reply.kind == "memory" and "RLM_MEMORY_MB" in reply and fate() in reply
    reply = server.run("also = 1; 'x' * 10**12")
    assert reply.kind == "MemoryError" and "RLM_MEMORY_MB" in reply
    assert server.value("[next(kept), also, 'hoard' in globals(), len('x' * 50_000_000)]") == [
        "a",
        1,
        False,
        50_000_000,
    ]


def test_a_cell_that_gets_round_the_ban_on_forks_loses_its_sandbox(start, home):
    server = start()
    server.run("kept = 1")
    wait_until(lambda: saved_step(home))
    reply = server.run("import posix, time\nfor _ in range(20):\n if not posix.fork(): break\ntime.sleep(60)")
    assert reply.kind == "processes" and "snapshot" in reply
    assert server.value("kept") == 1 and wait_until(lambda: len(server.descendants()) <= 6)


def test_one_takeover_can_follow_another(server):
    for _ in range(3):
        assert fate() in server.run(SPOIL + "import os; os._exit(1)")
    assert server.value(LOOK) == ROLLED_BACK


def test_a_thread_left_spinning_is_stopped(server):
    server.ok(
        "rlm_exec",
        code="import threading\ndef spin():\n while 1: pass\nthreading.Thread(target=spin).start(); last = 5",
    )
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    wait_until_reaped(worker)
    reply = server.run("last")
    assert "\n5\n" in reply and LEFT_SPINNING in reply


def test_a_worker_killed_between_steps_costs_nothing(server, home):
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    wait_until(lambda: saved_step(home) == 2)  # A standby made that snapshot, so it holds the last step.
    worker.kill()
    wait_until_reaped(worker)
    assert server.value(LOOK) == ROLLED_BACK


def test_a_worker_that_dies_between_its_reply_and_its_fork_costs_only_that_step(server, home):
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    server.ok("rlm_exec", code=SPOIL + "import os; last = 1; os.register_at_fork(before=lambda: os._exit(1))")
    wait_until_reaped(worker)
    reply = server.ok("rlm_exec", code="'last' in globals()")
    assert replies.rewound({3: ["last"]}) in reply and "\nFalse\n" in reply
    assert server.value(LOOK) == ROLLED_BACK
    wait_until(lambda: saved_step(home) == 5)


def test_a_standby_that_comes_too_late_cannot_bring_back_a_missing_step(server, home):
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    wait_until(lambda: saved_step(home) == 2)
    earlier = set(worker.children())
    hold_the_standby = """import signal, rlm_mcp.worker.checkpoint as c
signal.signal(signal.SIGUSR1, lambda *_: None)
c._stand_by = lambda *words, go=c._stand_by: signal.pause() or go(*words)"""
    server.ok("rlm_exec", code=SPOIL + hold_the_standby)
    (late,) = wait_until(lambda: set(worker.children()) - earlier)
    worker.kill()
    wait_until_reaped(worker)
    assert replies.rewound({3: []}) in server.ok("rlm_exec", code="import os")
    wait_until(lambda: saved_step(home) == 4)
    late.send_signal(signal.SIGUSR1)
    wait_until(lambda: not is_alive(late))
    assert fate() in server.run("os._exit(3)")
    assert server.value(LOOK) == ROLLED_BACK


def test_a_runaway_after_forks_have_failed_goes_back_to_the_last_standby(server):
    no_forks = "import rlm_mcp.worker.checkpoint as c, os; c.fork = lambda: os.close(-1)"
    server.ok("rlm_exec", code=SPOIL + no_forks)
    server.ok("rlm_exec", code="last = 1")
    reply = server.run("os._exit(3)")
    assert replies.rewound({2: [], 3: ["last"]}) in reply
    assert fate(recovered=False) in reply and fate() not in reply and fate(kept=True) not in reply
    assert server.value(LOOK) == ROLLED_BACK
    assert fate() in server.run("import os; os._exit(3)")


def test_if_every_process_is_killed_the_snapshot_is_used(start, home):
    server = start()
    server.run("kept = 1")
    wait_until(lambda: saved_step(home))
    os.killpg(os.getpgid(server.value("__import__('os').getpid()")), signal.SIGKILL)
    wait_until(lambda: not server.run("kept").is_error)
    assert server.value("kept") == 1


def test_if_the_keeper_is_killed_no_process_is_left_and_the_snapshot_is_used(start, home):
    server = start()
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    server.run("kept = 1")
    wait_until(lambda: saved_step(home) == 2)
    idle_seconds = worker.cpu_times().user
    busy = server.begin("rlm_exec", code="sum(range(10**12))")
    wait_until(lambda: worker.cpu_times().user > idle_seconds + 0.1)
    processes = [worker, *worker.children()]
    worker.parent().kill()
    assert server.finish(busy).is_error
    assert wait_until(lambda: not any(map(is_alive, processes)))
    assert server.value("kept") == 1


def test_other_sessions_answer_meanwhile(start):
    server = start()
    busy = server.begin("rlm_exec", code="sum(range(10**12))", session="busy")
    assert server.value("1 + 1", session="other") == 2 and not busy.done()


@pytest.mark.parametrize(
    "ending", [None, signal.SIGTERM, signal.SIGKILL], ids=["stdin closed", "SIGTERM", "SIGKILL"]
)
def test_no_process_outlives_the_server(start, ending):
    server = start()
    worker = psutil.Process(server.value("__import__('os').getpid()"))
    idle_seconds = worker.cpu_times().user
    server.begin("rlm_exec", code="sum(range(10**12))")
    wait_until(lambda: worker.cpu_times().user > idle_seconds + 0.1)
    processes = server.descendants()
    server.stop(ending)
    assert len(processes) >= 3 and wait_until(lambda: not any(map(is_alive, processes)))
