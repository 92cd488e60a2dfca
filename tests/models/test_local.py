import asyncio
import signal
from contextlib import suppress

import psutil
import pytest

from rlm_mcp.models.backend import Call
from rlm_mcp.models.backends.local import Local
from tests.support.server import is_alive, wait_until

pytest.importorskip("mistralrs")

SMALLEST = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
YES_OR_NO = {"enum": ["yes", "no"]}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """The model's threads spin while they wait for each other, which on busy cores takes five times the work."""
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")


def runners(server=None):
    """Of a server, or of this process."""
    found = []
    for process in psutil.Process(server and server.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            if "rlm_mcp.models.backends.local_runner" in process.cmdline():
                found.append(process)
    return found


def test_the_model_answers_holds_up_no_other_session_survives_a_kill_and_ends_with_the_server(
    start, workspace
):
    (workspace / "mistralrs.py").write_text("raise SystemExit('the workspace was imported')")
    server = start(model=SMALLEST)
    asking = server.begin("llm_query", query="Is a cat an animal?", schema=YES_OR_NO)
    (first,) = wait_until(lambda: runners(server), 200)
    first.suspend()
    assert server.value("6 * 7", session="other") == 42
    first.resume()
    if server.finish(asking).state == "running":
        server.ok("rlm_session", action="wait")
    assert server.value("reply") in ("yes", "no")

    first.kill()
    reply = server.ok(
        "rlm_exec", code=f"r = llm_batch('Is it an animal?', ['a cat', 'a car'], schema={YES_OR_NO})"
    )
    assert set(server.value("r")) <= {"yes", "no"} and "3 calls" in reply.footer and "$0.00" in reply.footer
    assert "Paris" in server.ok("llm_query", query="What is the capital of France? Answer in one sentence.")
    assert "SmolLM2-135M" in str(server.notifications)
    assert "RLM_CONTEXT_TOKENS" in server.call("llm_query", query="q", text="word " * 20_000)
    (second,) = runners(server)
    server.stop(signal.SIGKILL)
    assert wait_until(lambda: not is_alive(second))


def test_a_late_answer_is_not_taken_for_the_next_and_the_model_ends_with_the_loop():
    def saying(word):
        return Call([{"role": "user", "content": "Say a word."}], {"enum": [word]}, 10)

    async def give_up_on_one():
        model = Local(SMALLEST)
        await model.prepare(print)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await model.send(saying("late"))
        return await model.send(saying("next")), runners()

    reply, (runner,) = asyncio.run(give_up_on_one())
    assert reply.text == '"next"' and not is_alive(runner)


@pytest.mark.parametrize(("files", "cause"), [([], "config.json"), (["config.json"], "safetensors")])
def test_a_folder_with_no_model_is_named(start, tmp_path, files, cause):
    for name in files:
        (tmp_path / name).write_text("{}")
    server = start(model=f"local/{tmp_path}")
    reply = server.call("llm_query", query="q")
    assert reply.is_error and cause in reply and str(tmp_path) in reply
    assert wait_until(lambda: not runners(server))
