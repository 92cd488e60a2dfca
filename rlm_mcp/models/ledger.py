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
_SUMS = "select total(calls * (by_host or not ?)), total(tokens), total(usd)"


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
            """create table if not exists spent (minute, by_host, calls, tokens, usd, primary key (minute, by_host));
               create table if not exists held
                 (id integer primary key autoincrement, pid, until, by_host, calls, tokens, usd)""",
        )
        self._db.execute("delete from spent where minute < ?", (_minute() - _MINUTES,))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No other process can reserve between a look and a hold."""
        self._db.execute("begin immediate")
        with self._db:
            yield

    def spent(self, only_host_calls: bool) -> Amount:
        sums = f"{_SUMS} from spent where minute >= ?"
        return Amount(*self._db.execute(sums, (only_host_calls, _minute() - _MINUTES)).fetchone())

    def held(self, only_host_calls: bool) -> Amount:
        return Amount(*self._db.execute(f"{_SUMS} from held", (only_host_calls,)).fetchone())

    def hold(self, amount: Amount, by_host: bool, seconds: float) -> int:
        row = (os.getpid(), time.time() + seconds, by_host, amount.calls, amount.tokens, amount.usd)
        return self._db.execute("insert into held values (null, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def settle(self, hold: int, amount: Amount, minute: int | None = None) -> None:
        if held := self._db.execute("select by_host from held where id = ?", (hold,)).fetchone():
            self._db.execute("delete from held where id = ?", (hold,))
            self._db.execute(
                "insert into spent values (?1, ?5, ?2, ?3, ?4) on conflict (minute, by_host) do update "
                "set calls = calls + ?2, tokens = tokens + ?3, usd = usd + ?4",
                (minute or _minute(), amount.calls, amount.tokens, amount.usd, *held),
            )

    def settle_abandoned(self) -> None:
        """A killed server's calls may have been billed, so they count at what they reserved."""
        for hold, pid, until, _, *amount in self._db.execute("select * from held").fetchall():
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
