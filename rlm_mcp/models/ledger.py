"""What all of the user's servers have spent in the last 24 hours, and what calls in flight have reserved."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from rlm_mcp.models import database

# Rows are minutes, and a minute counts until all of it is 24 hours old.
_MINUTES = 24 * 60


@dataclass(frozen=True)
class Amount:
    calls: float = 0
    tokens: float = 0
    usd: float = 0

    def __add__(self, other: Self) -> "Amount":
        return Amount(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: Self) -> "Amount":
        return Amount(self.calls - other.calls, self.tokens - other.tokens, self.usd - other.usd)


class Ledger:
    def __init__(self) -> None:
        self._db = database.connect(
            "ledger.sqlite3",
            """create table if not exists spent (minute integer primary key, calls, tokens, usd);
               create table if not exists held
                 (id integer primary key autoincrement, pid, until, calls, tokens, usd)""",
        )
        self._db.execute("delete from spent where minute < ?", (_minute() - _MINUTES,))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No other process can reserve between a look and a hold."""
        self._db.execute("begin immediate")
        with self._db:
            yield

    def spent(self) -> Amount:
        sums = "select total(calls), total(tokens), total(usd) from spent where minute >= ?"
        return Amount(*self._db.execute(sums, (_minute() - _MINUTES,)).fetchone())

    def held(self) -> Amount:
        return Amount(
            *self._db.execute("select total(calls), total(tokens), total(usd) from held").fetchone()
        )

    def hold(self, amount: Amount, seconds: float) -> int:
        row = (os.getpid(), time.time() + seconds, amount.calls, amount.tokens, amount.usd)
        return self._db.execute("insert into held values (null, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def settle(self, hold: int, amount: Amount, minute: int | None = None) -> None:
        if self._db.execute("delete from held where id = ?", (hold,)).rowcount:
            self._db.execute(
                "insert into spent values (?1, ?2, ?3, ?4) on conflict do update "
                "set calls = calls + ?2, tokens = tokens + ?3, usd = usd + ?4",
                (minute or _minute(), amount.calls, amount.tokens, amount.usd),
            )

    def settle_abandoned(self) -> None:
        """A killed server's calls may have been billed, so they count at what they reserved."""
        for hold, pid, until, *amount in self._db.execute("select * from held").fetchall():
            if until < time.time() or not _is_alive(pid):
                self.settle(hold, Amount(*amount), min(int(until) // 60, _minute()))


def _minute() -> int:
    return int(time.time()) // 60


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
