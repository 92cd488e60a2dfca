"""A whole RLM run with no host agent."""

import asyncio
import pickle
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlm_mcp.errors import BadInput, RlmError
from rlm_mcp.guide import replies
from rlm_mcp.protocol import Message
from rlm_mcp.recursion.children import run_children
from rlm_mcp.recursion.loop import solve
from rlm_mcp.sessions.job import Job, Outcome
from rlm_mcp.sessions.manager import Sessions
from rlm_mcp.sessions.run import Run
from rlm_mcp.settings import Config
from rlm_mcp.trace.events import Event, excerpt


@dataclass(frozen=True)
class Answer:
    value: Any
    """What the root completed with: text, or any JSON value."""
    receipt: Message
    session: str

    def __str__(self) -> str:
        return replies.as_text(self.value)


def ask(question: str, data: Any = None, *, session: str = "", **settings: Any) -> Answer:
    """Answer `question` about `data`: a text, a Path or a list of Paths, or other plain data.

    With no data, `session` names an earlier run to follow up on. Keywords are settings, such as `model`.
    Raises RlmError if the run ends without an answer.
    """
    config = Config(settings)
    interrupted: Future[None] = Future()

    async def until_interrupted() -> Answer:
        work = asyncio.create_task(answer(config, question, data, session))
        asyncio.wrap_future(interrupted).add_done_callback(lambda _: work.cancel())
        return await work

    # A thread of its own, because a notebook's has a running loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, until_interrupted()).result()
        except KeyboardInterrupt:
            interrupted.set_result(None)
            raise


async def answer(
    config: Config,
    question: str,
    data: Any,
    name: str,
    watch: Callable[[Event], None] | None = None,
    scratch: Path | None = None,
) -> Answer:
    if not question.strip():
        raise BadInput("The question is empty.")
    if data is None and not name:
        raise BadInput("There is no input. Give a file, folder or glob, or name a session to follow up on.")
    sessions = Sessions(config, run_children)
    sessions.services.workspace.granted += [scratch.resolve()] if scratch else []
    try:
        await sessions.services.gateway.endpoint(
            "strong", lambda status: watch and watch({"type": "status", "text": status})
        )
        if data is None and name not in [stored.name for stored, _ in sessions.listing("")]:
            raise BadInput(
                f"This workspace has no session {name!r} to follow up on. `rlm-mcp sessions` lists them."
            )
        session = sessions.get(name)
        if watch:
            watch({"type": "session", "session": session.name})
            session.account.trace.listeners.append(watch)
        shape = await _take_input(session.run, data)
        session.run.record("question", question=excerpt(question, 20_000), input=shape)
        try:
            completion = await solve(session.run, question, "\n".join([*session.run.take_notices(), shape]))
        except BaseException as error:
            session.run.record("no_answer", error=str(error) or "Stopped.")
            raise
        return Answer(completion["answer"], completion["receipt"], session.name)
    finally:
        await sessions.close()


async def _take_input(run: Run, data: Any) -> str:
    """Put the input in `context`, and say what it is without showing it."""
    paths = [data] if isinstance(data, Path) else data
    if data is None:
        return "The variables from earlier questions:\n" + _text_of(
            await run.perform(Job("shape", {"name": ""}))
        )
    if isinstance(paths, list) and paths and all(isinstance(path, Path) for path in paths):
        workspace = run.services.workspace
        # Naming a path is the user's leave to read it, and nothing beside it.
        workspace.granted += [Path(workspace.split_glob(str(path.absolute()))[0]).resolve() for path in paths]
        loaded = await run.perform(Job("gather", {"paths": [str(path.absolute()) for path in paths]}))
        return f"`context`: {_text_of(loaded)}"
    with tempfile.NamedTemporaryFile(dir=run.account.scratch) as file:
        pickle.dump(data, file)
        file.flush()
        return f"`context`: {_text_of(await run.receive(Path(file.name), source='context'))}"


def _text_of(outcome: Outcome) -> str:
    if outcome.state != "ok":
        raise RlmError(outcome.text)
    return outcome.text
