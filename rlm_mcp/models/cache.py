"""Replies on disk, stored as they arrive, so that nothing is paid for twice."""

import time

from rlm_mcp.models import database

KEEP_DAYS = 30
KEEP_BYTES = 2**30
_DAY = 86_400


class Cache:
    def __init__(self) -> None:
        self._db = database.connect(
            "cache.sqlite3",
            "create table if not exists replies (key text primary key, day integer not null, text blob not null)",
        )

    def get(self, key: str) -> str | None:
        row = self._db.execute("select day, text from replies where key = ?", (key,)).fetchone()
        if not row:
            return None
        if row[0] < _today():
            self._db.execute("update replies set day = ? where key = ?", (_today(), key))
        text: str = row[1].decode(errors="surrogatepass")
        return text

    def put(self, key: str, text: str) -> None:
        self._db.execute(
            "replace into replies values (?, ?, ?)", (key, _today(), text.encode(errors="surrogatepass"))
        )

    def forget(self, keys: list[str]) -> None:
        self._db.executemany("delete from replies where key = ?", zip(keys))

    def prune(self) -> None:
        """Drop what has not been used for KEEP_DAYS, then whole days, oldest first, down to KEEP_BYTES."""
        oldest, total = _today() - KEEP_DAYS, 0
        days = "select day, sum(length(text)) from replies group by day order by day desc"
        for day, size in self._db.execute(days).fetchall():
            total += size
            if total > KEEP_BYTES:
                oldest = max(oldest, min(day + 1, _today()))
        self._db.execute("delete from replies where day < ?", (oldest,))

    def clear(self) -> int:
        removed = self._db.execute("delete from replies").rowcount
        self._db.executescript("vacuum; pragma wal_checkpoint(truncate)")
        return removed


def _today() -> int:
    return int(time.time()) // _DAY
