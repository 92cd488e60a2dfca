"""Ask the host for something in the middle of a tool call, in either era of the protocol.

Before 2026-07-28 the server sends a request. From then on it ends the call with `input_required`, and the host
calls again with the responses. So a tool's work runs as a task of its own, which each such round rejoins.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from rlm_mcp.sessions.job import Job, first_of

Context = ServerRequestContext[Any, Any]

# Clients give up after about ten rounds. Answering `running` before that starts the count again.
_MOST_ROUNDS = 8
_GATHER_SECONDS, _PROGRESS_SECONDS, _HEARTBEAT_SECONDS, _PARKED_SECONDS = 0.05, 0.1, 5, 600
_RESULTS: dict[str, Any] = {
    "sampling/createMessage": types.CreateMessageResult,
    "elicitation/create": types.ElicitResult,
    "roots/list": types.ListRootsResult,
}


class HostError(Exception):
    """The host refused a request, or did not answer it."""


@dataclass
class Question:
    request: types.InputRequest
    response: asyncio.Future[Any]


class Mailbox:
    """One session's questions for the host. They wait here while no call is open to carry them."""

    def __init__(self) -> None:
        self._questions: list[Question] = []
        self.has_mail = asyncio.Event()

    async def ask(self, request: types.InputRequest) -> Any:
        self._questions.append(question := Question(request, asyncio.get_running_loop().create_future()))
        self.has_mail.set()
        return await question.response

    def take(self) -> list[Question]:
        taken, self._questions = [q for q in self._questions if not q.response.done()], []
        self.has_mail.clear()
        return taken


@dataclass
class Host:
    """What a tool's work knows of the call that it serves."""

    owner: str
    offers: types.ClientCapabilities
    mailbox: Mailbox
    time_up: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    """Set when the call must answer, done or not."""
    job: Job | None = None
    """Whose progress to report."""


@dataclass
class _Call:
    host: Host
    work: asyncio.Task[types.CallToolResult]
    rounds: int = 0
    asked: dict[str, Question] = field(default_factory=dict)


class Rounds:
    def __init__(self) -> None:
        self._parked: dict[tuple[str, str], _Call] = {}
        self._mailboxes: dict[tuple[str, str], Mailbox] = {}
        self._sending: set[asyncio.Task[None]] = set()

    async def serve(
        self,
        context: Context,
        params: types.CallToolRequestParams,
        owner: str,
        seconds: float,
        work: Callable[[Host], Coroutine[Any, Any, types.CallToolResult]],
    ) -> types.CallToolResult | types.InputRequiredResult:
        if call := self._parked.pop((owner, params.request_state or ""), None):
            for key, question in call.asked.items():
                _resolve(
                    question, (params.input_responses or {}).get(key, HostError("the host gave no response"))
                )
            call.asked = {}
        else:
            mailbox = self._mailboxes.setdefault(
                (owner, str((params.arguments or {}).get("session") or "")), Mailbox()
            )
            host = Host(owner, context.session.client_capabilities or types.ClientCapabilities(), mailbox)
            call = _Call(host, asyncio.create_task(work(host)))
        try:
            # Most calls are over at once, and need nothing more.
            if not (await asyncio.wait([call.work], timeout=_GATHER_SECONDS))[0]:
                await self._attend(context, call, seconds)
        except asyncio.CancelledError:
            call.work.cancel()
            raise
        return call.work.result() if call.work.done() and not call.asked else self._park(call)

    async def _attend(self, context: Context, call: _Call, seconds: float) -> None:
        """Until the work is done, or there are questions to end this round with."""
        host, deadline = call.host, time.monotonic() + seconds
        reporting = asyncio.create_task(_report_progress(context, host))
        try:
            while not call.work.done():
                mail = asyncio.create_task(host.mailbox.has_mail.wait())
                try:
                    await first_of(call.work, mail, timeout=deadline - time.monotonic())
                finally:
                    mail.cancel()
                if time.monotonic() >= deadline or (
                    call.rounds >= _MOST_ROUNDS and host.mailbox.has_mail.is_set()
                ):
                    host.time_up.set_result(None)
                    await asyncio.wait([call.work])
                elif context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                    for question in host.mailbox.take():
                        self._sending.add(task := asyncio.create_task(_send(context, question)))
                        task.add_done_callback(self._sending.discard)
                elif not (await asyncio.wait([call.work], timeout=_GATHER_SECONDS))[0]:
                    call.asked = {
                        str(number): question for number, question in enumerate(host.mailbox.take())
                    }
                    if call.asked:
                        return
        finally:
            reporting.cancel()

    def _park(self, call: _Call) -> types.InputRequiredResult:
        key = (call.host.owner, secrets.token_urlsafe())
        self._parked[key] = call
        call.rounds += 1
        asyncio.get_running_loop().call_later(_PARKED_SECONDS, self._expire, key)
        requests = {name: question.request for name, question in call.asked.items()}
        return types.InputRequiredResult(input_requests=requests, request_state=key[1])

    def _expire(self, key: tuple[str, str]) -> None:
        if call := self._parked.pop(key, None):
            call.work.cancel()


async def _send(context: Context, question: Question) -> None:
    try:
        related = ServerMessageMetadata(related_request_id=context.request_id) if context.request else None
        _resolve(
            question,
            await context.session.send_request(
                question.request, _RESULTS[question.request.method], metadata=related
            ),
        )
    except Exception as error:
        _resolve(question, HostError(str(error) or type(error).__name__))


def _resolve(question: Question, response: Any) -> None:
    if question.response.done():
        return
    if isinstance(response, _RESULTS[question.request.method]):
        question.response.set_result(response)
    else:
        question.response.set_exception(
            response
            if isinstance(response, HostError)
            else HostError("the host's response has the wrong type")
        )


async def _report_progress(context: Context, host: Host) -> None:
    progress, started = 0.0, time.monotonic()
    while True:
        if job := host.job:
            job.changed.clear()
            progress = max(job.items_done, progress + 0.001)  # The protocol wants it to grow every time.
            left = job.items_left()
            if job.items_done or left or job.status or time.monotonic() - started > 1:
                await context.session.report_progress(
                    round(progress, 3), job.items_done + left if left else None, job.progress()
                )
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(job.changed.wait(), _HEARTBEAT_SECONDS)
        await asyncio.sleep(_PROGRESS_SECONDS)
