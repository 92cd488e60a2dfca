"""Wait for a job for as long as the host will, and no longer."""

import asyncio

from rlm_mcp.guide import replies
from rlm_mcp.server.host import Host
from rlm_mcp.sessions.job import Outcome, first_of
from rlm_mcp.sessions.session import Session, Turn


async def wait_for_turn(session: Session, turn: Turn, host: Host) -> Outcome:
    try:
        return await wait_again(session, turn, host)
    except asyncio.CancelledError:
        turn.job.cancel()
        raise


async def wait_again(session: Session, turn: Turn, host: Host) -> Outcome:
    host.job = turn.job
    await first_of(turn.task, host.time_up)
    if turn.task.done():
        if session.overdue is turn:
            session.overdue = None
        return turn.task.result()
    if not turn.began and turn.job.tool != "rlm_complete":
        turn.job.cancel()
        return Outcome("error", replies.busy(session.run.steps, session.turns[0].job.progress()))
    session.overdue = turn
    for queued in session.turns:
        if queued is not turn and not queued.began:
            queued.refusal = reply_of(session, busy=True)
            queued.job.cancel()
    return Outcome("running", reply_of(session, busy=False), seconds=turn.job.seconds())


def reply_of(session: Session, busy: bool) -> str:
    assert session.overdue
    progress = session.overdue.job.progress()
    if not busy:
        return replies.running(session.run.steps, progress)
    return replies.busy(session.run.steps, None if session.overdue.task.done() else progress)
