"""How many calls one endpoint gets at once: fewer after a 429, and slowly more again."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Until an endpoint has answered or had time to refuse, a bad key should cost a few calls, not a full round.
_FIRST_CALLS, _TIME_TO_REFUSE = 4, 1.0
_REFUSED_IN_A_ROW, _WARY_SECONDS = 3, 10


class Limiter:
    def __init__(self, most: int) -> None:
        self.most = most
        self._limit = float(most)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._sent = 0
        self._refused: deque[int] = deque(maxlen=32)
        self._proven = False
        self._trial: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """First come, first served, so that one session's batch does not starve another's. Yields the call's number."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            self._sent += 1
            yield self._sent
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def succeeded(self) -> None:
        step = 0.1 if time.monotonic() < self._paused_until + _WARY_SECONDS else 1
        self._limit = min(self._limit + step / self._limit, self.most)
        self._prove()

    def refused_for_good(self) -> None:
        self._proven = False
        if self._trial:
            self._trial.cancel()
        self._trial = None

    def throttled(self, number: int, pause: float) -> None:
        """That call got a 429. A stray one delays only its own call; a run of them means that we send too much."""
        self._refused.append(number)
        runs = (
            range(first, first + _REFUSED_IN_A_ROW)
            for first in range(number - _REFUSED_IN_A_ROW + 1, number + 1)
        )
        if not any(all(call in self._refused for call in run) for run in runs):
            return
        # Refusals come back first, so what stays in flight is what the endpoint will take.
        self._limit = max(min(self._limit, self._in_flight - 1), 1)
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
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
