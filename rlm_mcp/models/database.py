"""The SQLite files that several servers share: the cache and the ledger."""

import sqlite3
import time

from rlm_mcp import home
from rlm_mcp.errors import BadInput

FORMAT = 1


def connect(name: str, tables: str) -> sqlite3.Connection:
    path = home.private_folder() / name
    # Closing any descriptor of a file drops the process's locks on it, so one that exists is left alone.
    if not path.exists():
        path.touch(0o600)
    connection = sqlite3.connect(path, timeout=10, isolation_level=None)
    if (version := connection.execute("pragma user_version").fetchone()[0]) > FORMAT:
        raise BadInput(f"{path} has format {version}; this rlm-mcp reads up to {FORMAT}. Upgrade it.")
    for attempt in range(50, -1, -1):
        try:
            connection.execute("pragma journal_mode=wal")
            break
        except sqlite3.OperationalError:  # The one statement that does not wait for another process's lock.
            if not attempt:
                raise
            time.sleep(0.02)
    connection.executescript(f"pragma synchronous=normal; {tables}; pragma user_version={FORMAT}")
    return connection
