"""A call that comes while the reply of finished work waits delivers that reply, and runs."""

import pytest

from tests.support.server import FORKED, Server, environment, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work").resolve()
    home = tmp_path_factory.mktemp("home")
    server = Server(folder, environment(home), FORKED)
    server.folder = folder
    server.config = home / "config.toml"
    server.ok("rlm_exec", code="import os, time")
    yield server
    server.stop()


def leave_a_reply_waiting(server, code):
    gate = server.folder / "gate"
    gate.unlink(missing_ok=True)
    server.config.write_text("reply_wait = 0.2")
    assert server.run(f"while not os.path.exists('gate'): time.sleep(0.01)\n{code}").state == "running"
    server.config.write_text("")
    gate.touch()
    wait_until(lambda: server.call("rlm_session").state != "running")


def test_both_replies_come_in_order_and_once(server):
    leave_a_reply_waiting(server, "print('first' * 2); x = 6; 1 / 0")
    reply = server.run("x * 7")
    assert (reply.state, reply.is_error) == ("ok", False)
    assert reply.text.index("firstfirst") < reply.text.index("ZeroDivisionError") < reply.text.index("\n42\n")
    assert "firstfirst" not in server.call("rlm_session", action="wait")


def test_two_replies_that_do_not_fit_in_one_both_arrive_whole(server):
    leave_a_reply_waiting(server, "print('a' * 6500)")
    first = server.run("print('b' * 6500)")
    second = server.call("rlm_session", action="wait")
    assert (first.state, second.state) == ("running", "ok")
    assert "a" * 6500 in first and "b" * 6500 in second
    assert len(first.text.encode()) <= 8000


def test_a_cancelled_call_leaves_the_reply_waiting(server):
    leave_a_reply_waiting(server, "print('kept' * 2)")
    call = server.begin("rlm_exec", code="time.sleep(60)")
    wait_until(lambda: server.call("rlm_session").state == "running")
    server.notify("notifications/cancelled", {"requestId": call.id})
    wait_until(lambda: server.call("rlm_session").state != "running")
    assert "keptkept" in server.call("rlm_session", action="wait")


@pytest.mark.parametrize(
    ("tool", "arguments", "state"),
    [("rlm_complete", {"answer": "done"}, "complete"), ("rlm_session", {"action": "close"}, "ok")],
)
def test_ending_the_work_delivers_the_reply_too(server, tool, arguments, state):
    leave_a_reply_waiting(server, "print('c' * 6000)")
    reply = server.call(tool, **arguments)
    assert reply.state == state and "c" * 6000 in reply
