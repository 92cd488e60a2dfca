"""`rlm_session`. None of it queues, or needs the worker."""

import asyncio
import dataclasses
import time

from rlm_mcp.clipping import brief
from rlm_mcp.guide import replies
from rlm_mcp.models.budget import shown
from rlm_mcp.server.host import Host
from rlm_mcp.server.tools import Manage
from rlm_mcp.server.waiting import wait_again
from rlm_mcp.sessions.job import Job, Outcome, first_of
from rlm_mcp.sessions.manager import Sessions
from rlm_mcp.sessions.session import Session


async def manage(sessions: Sessions, session: Session, arguments: Manage, host: Host) -> Outcome:
    match arguments.action:
        case "wait":
            if turn := session.overdue or next(iter(session.turns), None):
                return await wait_again(session, turn, host)
            return Outcome("ok", "Nothing is running.")
        case "cancel":
            if not (stopped := session.cancel_all()):
                return Outcome("ok", "Nothing is running.")
            await first_of(stopped[0].task, host.time_up)
            if not stopped[0].task.done():
                return Outcome("cancelled", "Cancelled. The step will not begin.")
            return dataclasses.replace(stopped[0].task.result(), undone=False)
        case "reset":
            session.cancel_all()
            # As a turn, so that the next call cannot open the old snapshot before it is gone.
            return await asyncio.shield(session.submit(Job("reset", {})).task)
        case "close":
            waiting = session.overdue and session.overdue.task.done() and session.overdue.task.result().text
            if waiting:
                session.run.notices.append(f"The last step's reply had not been collected:\n{waiting}")
            closing = asyncio.create_task(sessions.put_away(session))
            await first_of(closing, host.time_up)
            if not closing.done():
                return Outcome("ok", "Still saving. The session closes when that is done.")
            closing.result()
            unsaved = ", ".join(session.snapshots.unsaved)
            lost = f" These could not be saved, and are gone: {unsaved}." if unsaved else ""
            return Outcome("ok", f"Saved and closed. session={session.name!r} resumes it.{lost}")
        case "budget":
            session.account.meter.lower(usd=arguments.usd, calls=arguments.calls, steps=arguments.steps)
            session.run.record("budget", caps=session.account.meter.caps)
    return Outcome("running" if session.turns else "ok", _status(sessions, session))


def _status(sessions: Sessions, session: Session) -> str:
    services, meter = sessions.services, session.account.meter
    settings = services.config.now
    fast, strong = settings.model_for("fast"), settings.model_for("strong")
    daily = [
        f"{shown(unit, left)} of {shown(unit, cap)}"
        for unit, left, cap in services.gateway.budget.left_today(fast)
    ]
    own = ", ".join(shown(unit, cap) for unit, cap in meter.caps.items() if cap) or "none"
    unpriced = " A model's price is unknown, so dollar caps cannot count its calls." * (not meter.price_known)
    if session.turns:
        work = f"Step {session.run.steps} is running: {session.turns[0].job.progress()}."
    else:
        work = 'A reply is waiting: action="wait" gives it.' if session.overdue else "Nothing is running."
    snapshots = session.snapshots
    if not session.run.is_open and not session.turns and (snapshots.step or snapshots.steps_since):
        work = replies.resumed(
            snapshots.step, snapshots.names(False), snapshots.unsaved, {}, snapshots.steps_since
        )
    return "\n".join(
        [
            work,
            f"Variables: {brief(', '.join(session.snapshots.names(session.run.is_open)), 500) or 'none'} (rlm_get_var has their sizes).",
            f"Roots: {', '.join(map(str, services.workspace.roots)) or 'none'}.",
            f"Models: fast {fast or 'not set'}, strong {strong or 'not set'}.",
            f"This session's own caps, on its totals: {own}.{unpriced}",
            f"Left of the 24-hour budget: {'; '.join(daily)}.",
        ]
    )


def list_sessions(sessions: Sessions, owner: str) -> Outcome:
    lines = []
    for stored, session in sessions.listing(owner):
        state = "stored" if not session else "running" if session.turns else "open"
        default = " (this server's default)" * (stored.name == sessions.default_name)
        lines.append(
            f"{stored.name}{default}: {state}, used {replies.duration(max(time.time() - stored.used_at, 0))} ago"
        )
    return Outcome("ok", "\n".join(lines) or "This workspace has no sessions yet.")
