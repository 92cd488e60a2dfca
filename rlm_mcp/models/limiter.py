"""How many calls one endpoint gets at once: fewer after a 429, and slowly more again."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Until an endpoint has answered or had time to refuse, a bad key should cost a few calls, not a full round.
_FIRST_CALLS, _TIME_TO_REFUSE = 4, 1.0


class Limiter:
    def __init__(self, most: int) -> None:
        self.most = most
        self._limit = float(most)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._paused_until = self._last_cut = 0.0
        self._proven = False
        self._trial: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """First come, first served, so that one session's batch does not starve another's."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def succeeded(self) -> None:
        self._limit = min(self._limit + 0.25 / self._limit, self.most)
        self._prove()

    def refused_for_good(self) -> None:
        self._proven = False
        if self._trial:
            self._trial.cancel()
        self._trial = None

    def throttled(self, sent: float, pause: float) -> None:
        """A call sent at `sent` got a 429. Those that were in flight with it tell nothing new."""
        now = time.monotonic()
        if sent > self._last_cut:
            self._limit, self._last_cut = max(min(self._limit, self._in_flight) * 0.6, 1), now
        self._paused_until = max(self._paused_until, now + pause)
        asyncio.get_running_loop().call_later(pause + 0.005, self._admit)

    def _prove(self) -> None:
        self._proven = True
        self._admit()

    def _admit(self) -> None:
        limit = min(int(self._limit), self.most if self._proven else _FIRST_CALLS)
        while self._waiting and self._in_flight < limit and time.monotonic() >= self._paused_until:
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)
                self._trial = self._trial or asyncio.get_running_loop().call_later(
                    _TIME_TO_REFUSE, self._prove
                )
