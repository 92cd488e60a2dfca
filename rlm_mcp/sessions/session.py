"""A session: a Run that is kept on disk, and the queue of calls to it."""

import asyncio
import logging
import shutil
import time
from dataclasses import dataclass, field

from rlm_mcp import __version__
from rlm_mcp.errors import OverBudget, OverLimit
from rlm_mcp.sessions import totals
from rlm_mcp.sessions.history import History
from rlm_mcp.sessions.job import Job, Outcome, first_of
from rlm_mcp.sessions.run import READ_ONLY, Run
from rlm_mcp.sessions.services import Account, Services
from rlm_mcp.sessions.snapshots import Snapshots
from rlm_mcp.sessions.store import Stamp, Stored
from rlm_mcp.settings import Settings
from rlm_mcp.trace import events, otel, recording

MAX_QUEUED_CALLS = 64

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Turn:
    """A job's place in the queue."""

    job: Job
    task: asyncio.Task[Outcome] = field(init=False)
    began: bool = False
    refusal: str = ""
    """Why it was taken out of the queue, if not by a cancellation."""


class Session:
    def __init__(self, services: Services, stored: Stored, owner: str) -> None:
        self.name = stored.name
        self.stored = stored
        self.turns: list[Turn] = []
        self.overdue: Turn | None = None
        """It has answered `running`, and its reply has not been collected."""
        self.used_at = time.monotonic()
        self.hints_given: set[str] = set()
        self._stamp_at_release: Stamp = []
        self._lock = stored.hold()
        try:
            self.snapshots = Snapshots(stored.folder, services.config)
            history = History(stored.folder, self.snapshots.step)
            self.account = _account_for(stored, owner, history, services.config.now)
        except BaseException:
            self._lock.close()
            raise
        self.snapshots.steps_since = history.unsaved_steps
        self.run = Run(services, self.account, snapshots=self.snapshots)
        self.run.steps = history.totals.steps
        self._totals = history.totals
        self._next_write: asyncio.Handle | None = None
        self._store_totals()
        self.account.trace.listeners.append(self._count)
        opened = events.Open(
            type="open",
            session=self.name,
            workspace=stored.workspace,
            version=__version__,
            sandbox=services.config.now.sandbox,
        )
        self.account.trace.record(opened)

    @property
    def idle_seconds(self) -> float:
        is_working = self.turns or self.overdue or self.run.is_stepping or self.account.meter.held.calls
        return 0 if is_working else time.monotonic() - self.used_at

    @property
    def is_released(self) -> bool:
        return self._lock.closed

    @property
    def is_outdated(self) -> bool:
        """Whether another process has opened or deleted it since it was released."""
        return self.is_released and self.stored.stamp() != self._stamp_at_release

    async def release(self) -> None:
        """Save it and give up its lock, unless a resume would lose something, such as a generator."""
        used_at = self.used_at
        if self._would_resume_whole() and not self.is_released:
            await self.run.save(rehearse=True)
        if self._would_resume_whole() and not self.is_released and self.used_at == used_at:
            self._stamp_at_release = self.stored.stamp()
            self._lock.close()

    def reclaim(self) -> bool:
        """Take its lock again, if it was released. Returns False if what is in memory is outdated."""
        if not self.is_released:
            return True
        if self.is_outdated:
            return False
        lock = self.stored.hold()
        # Another process may have come and gone just before the lock was taken.
        if self.is_outdated:
            lock.close()
            return False
        self._lock = lock
        return True

    def _would_resume_whole(self) -> bool:
        return self.snapshots.is_whole or not self.run.is_open

    def submit(self, job: Job) -> Turn:
        """Queue a job. Jobs run one at a time, in arrival order."""
        if len(self.turns) >= MAX_QUEUED_CALLS:
            raise OverLimit(
                f"Not run: {MAX_QUEUED_CALLS} calls are queued in this session already. Wait for their replies."
            )
        turn = Turn(job)
        turn.task = asyncio.create_task(self._take(turn, [earlier.task for earlier in self.turns]))
        self.turns.append(turn)
        return turn

    async def _take(self, turn: Turn, earlier: list[asyncio.Task[Outcome]]) -> Outcome:
        try:
            for task in earlier:
                await first_of(task, turn.job.stop)
            return await self._perform(turn)
        finally:
            self.turns.remove(turn)
            self.used_at = time.monotonic()

    async def _perform(self, turn: Turn) -> Outcome:
        job = turn.job
        if job.stop.done() and turn.refusal:
            return Outcome("error", turn.refusal, cut_short=True)
        if job.stop.done():
            return Outcome("cancelled", "Cancelled, and not run.", cut_short=True)
        if job.tool == "reset":
            return await self._reset()
        cap = self.account.meter.caps["steps"]
        if cap and self.run.steps >= cap and job.tool not in ("rlm_complete", *READ_ONLY):
            return Outcome(
                "error",
                f"Not run: this session's cap of {cap:g} steps is used up. The variables are kept. "
                "Call rlm_complete with what you have, or ask the user.",
                {"error": OverBudget.__name__},
            )
        turn.began = True
        return await self.run.step(job)

    def cancel_all(self, unless_completing: bool = False) -> list[Turn]:
        """Tell all work to stop. Each turn's task then ends within about two seconds."""
        stopped = list(dict.fromkeys(filter(None, [self.overdue, *self.turns])))
        self.overdue = None
        if unless_completing:
            stopped = [turn for turn in stopped if turn.job.tool != "rlm_complete"]
        for turn in stopped:
            turn.job.cancel()
        return stopped

    async def stop_all(self) -> None:
        stopped = self.cancel_all()
        if stopped:
            await asyncio.wait([turn.task for turn in stopped])

    async def _reset(self) -> Outcome:
        """Drop the variables. Spend and caps stay, or a reset would be a way round them."""
        await self.run.close()
        self.snapshots.clear()
        self.run.open_failures = 0
        self.run.record(events.Reset(type="reset"))
        return Outcome("ok", "The variables are dropped. Spend, caps and cached replies stay.")

    async def close(self) -> None:
        # First, because a call that comes while the sandbox ends opens the session anew.
        self._lock.close()
        await self.run.close()
        self.account.trace.close()

    def _count(self, event: events.Event) -> None:
        # `ask` takes its steps without the queue.
        self.used_at = time.monotonic()
        if self._totals.count(event):
            self._store_totals(durably=event["type"] == "budget")
        elif event["type"] == "call" and not self._next_write:
            # Calls that end together share one write, which still comes before a paid reply is handed on.
            self._next_write = asyncio.get_running_loop().call_soon(self._store_totals)

    def _store_totals(self, durably: bool = False) -> None:
        self._next_write = None
        if self.is_released:
            return  # The files may be another server's by now.
        try:
            totals.write(self.stored.folder, self._totals, durably)
        except OSError as error:
            # The work matters more than its record. A full disk reaches the agent through the snapshot.
            logger.warning("Could not store the session's totals: %s", error)


def _account_for(stored: Stored, owner: str, history: History, settings: Settings) -> Account:
    scratch = stored.folder / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    trace = recording.Trace(stored.folder / events.FILE_NAME, settings.secrets())
    exporter = otel.exporter()
    if exporter:
        trace.listeners.append(exporter)
    return Account(owner, trace, scratch, history.totals.meter, children=history.children)
