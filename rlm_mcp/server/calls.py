"""One tool call, from its arguments to its reply."""

import asyncio
import functools
import logging
import sqlite3
import time

import mcp_types as types

from rlm_mcp.errors import BadInput, RlmError
from rlm_mcp.guide import hints, replies
from rlm_mcp.models.budget import Meter
from rlm_mcp.protocol import Message
from rlm_mcp.server import managing, offers, tools
from rlm_mcp.server.host import Host
from rlm_mcp.server.waiting import reply_of, wait_for_turn
from rlm_mcp.sessions.job import Job, Outcome
from rlm_mcp.sessions.manager import Sessions
from rlm_mcp.sessions.session import Session

logger = logging.getLogger(__name__)


class Calls:
    def __init__(self, sessions: Sessions, is_local: bool) -> None:
        """`is_local`: the host runs on this machine as this user, so its word on folders counts."""
        self._sessions, self._is_local = sessions, is_local
        self._roots: asyncio.Task[None] | None = None
        self.settings = sessions.services.config.now

    def roots_changed(self) -> None:
        self._roots = None

    async def call(self, tool: str, given: Message, host: Host) -> types.CallToolResult:
        started, name = time.monotonic(), given.get("session") or ""
        session = None
        try:
            self.settings = self._sessions.services.config.now
            arguments = tools.parse(tool, given)
            name = str(name)
            await self._take_roots(host)
            if isinstance(arguments, tools.Manage) and arguments.action == "list":
                outcome = managing.list_sessions(self._sessions, host.owner)
            else:
                session = self._sessions.get(name, host.owner)
                session.account.sampler = (
                    functools.partial(offers.sample, host.mailbox) if host.offers.sampling else None
                )
                outcome = await self._perform(session, tool, arguments, host)
        except (RlmError, OSError, sqlite3.Error) as error:
            outcome = Outcome("error", str(error))
        except Exception as error:
            logger.exception("%s failed", tool)
            outcome = Outcome(
                "error", f"rlm-mcp itself failed ({type(error).__name__}: {error}). Tell the user."
            )
        outcome.seconds = outcome.seconds or time.monotonic() - started
        text = self._reply(session or self._sessions.peek(str(name), host.owner), str(name), outcome)
        return types.CallToolResult(
            content=[types.TextContent(text=text)], is_error=outcome.state == "error" or outcome.undone
        )

    async def _take_roots(self, host: Host) -> None:
        workspace = self._sessions.services.workspace
        if self._is_local and host.offers.roots and not self.settings.roots:
            self._roots = self._roots or asyncio.create_task(offers.adopt_roots(workspace, host.mailbox))
            await asyncio.shield(self._roots)

    async def _perform(self, session: Session, tool: str, arguments: tools.Arguments, host: Host) -> Outcome:
        if isinstance(arguments, tools.Manage):
            return await managing.manage(self._sessions, session, arguments, host)
        self._sessions.services.config.check()
        if isinstance(arguments, tools.Complete):
            if any(not turn.task.done() for turn in session.cancel_all(unless_completing=True)):
                session.run.notices.append("Work that was under way in this session was stopped.")
        elif session.overdue:
            raise BadInput(reply_of(session, busy=True))
        job, workspace = Job(tool, arguments.for_worker()), self._sessions.services.workspace
        if (
            self._is_local
            and host.offers.elicitation
            and isinstance(arguments, tools.Load)
            and arguments.path
        ):
            job.preparation = functools.partial(offers.ask_leave, workspace, job, host.mailbox)
        return await wait_for_turn(session, session.submit(job), host)

    def _reply(self, session: Session | None, name: str, outcome: Outcome) -> str:
        settings, facts = self.settings, outcome.facts
        shown_name = session.name if session else self._sessions.shown_name(name)
        step, failures = (session.run.steps, session.run.open_failures) if session else (0, 0)
        usage = (session.account.meter if session else Meter()).usage()
        confined = session.run.is_confined if session else settings.sandbox == "confined"
        footer = replies.footer(shown_name, outcome.state, step, outcome.seconds, usage, failures, confined)
        notices = session.run.take_notices() if session else []
        if outcome.completion:
            advice = replies.receipt(outcome.completion["receipt"])
        elif outcome.state == "error":
            is_said = notices or "variable" in outcome.text.rpartition("\n")[2]
            advice = "Your variables are kept." if session and session.run.is_open and not is_said else ""
        else:
            advice = hints.hint(facts, session.hints_given) if session else ""
        rest = f"Read it with rlm_get_var(name={facts['rest']!r})" if "rest" in facts else ""
        return replies.assemble(
            notices, outcome.text or "(no output)", [advice, footer], settings.reply_bytes, rest
        )
