"""Sessions on disk: a private folder each, which one server at a time holds. docs/sessions.md has the layout."""

import contextlib
import fcntl
import hashlib
import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rlm_mcp import home
from rlm_mcp.errors import BadInput, Refused
from rlm_mcp.trace import events

FORMAT = 1
KEEP_UNNAMED_DAYS, KEEP_UNNAMED_BYTES = 7, 10 * 2**30
NAME = re.compile(r"\w[\w .:@+-]{0,63}")


@dataclass(frozen=True)
class Stored:
    folder: Path
    name: str
    workspace: str
    named: bool

    @property
    def used_at(self) -> float:
        trace = self.folder / events.FILE_NAME
        return (trace if trace.exists() else self.folder).stat().st_mtime

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())

    def hold(self) -> IO[bytes]:
        """Take the session's lock, until the file is closed or this process ends."""
        lock = open(self.folder / "lock", "ab", opener=home.private_opener)  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise Refused(
                f"Session {self.name!r} is in use by another rlm-mcp server. Close it there, or use another name."
            ) from None
        return lock

    def delete(self) -> None:
        with self.hold():
            shutil.rmtree(self.folder)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise BadInput(
            "A session name is up to 64 letters, digits, spaces and . _ - : @ +, and starts with a letter or digit."
        )


def folder_for(name: str, workspace: Path, owner: str) -> Path:
    # The hash also keeps `Logs` and `logs` apart where file names ignore case.
    digest = hashlib.sha256(json.dumps([name, str(workspace), owner]).encode()).hexdigest()[:16]
    return home.private_folder("sessions") / f"{name[:40]}-{digest}"


def open_or_create(name: str, workspace: Path, owner: str, named: bool) -> Stored:
    folder = folder_for(name, workspace, owner)
    if not (folder / "session.json").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        write_json(folder / "session.json", {"name": name, "workspace": str(workspace), "named": named})
    return _read(folder)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = content["format"]
    except (ValueError, KeyError, TypeError):
        raise BadInput(
            f"{path} is damaged. Use another session, or remove this one with `rlm-mcp sessions delete`."
        ) from None
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}; this rlm-mcp reads up to {FORMAT}. Upgrade it.")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    with home.replacing(path) as draft:
        draft.write(json.dumps({"format": FORMAT, **content}).encode())


def all_stored() -> list[Stored]:
    """Most recently used first."""
    found = []
    for folder in home.private_folder("sessions").iterdir():
        # Another server may be making or pruning it.
        with contextlib.suppress(OSError):
            try:
                stored = _read(folder)
            except BadInput:
                stored = Stored(folder, folder.name.rpartition("-")[0], "(unreadable)", named=True)
            found.append((stored.used_at, stored))
    return [stored for _, stored in sorted(found, key=lambda pair: -pair[0])]


def find(name: str) -> Stored:
    """The session of that name, or the latest. A name in several workspaces means the one we stand in."""
    matches = [stored for stored in all_stored() if name in ("", stored.name, stored.folder.name)]
    if not matches:
        raise BadInput(
            f"There is no session {name!r}. `rlm-mcp sessions` lists them."
            if name
            else "There is no session yet."
        )
    here = [stored for stored in matches if Path.cwd().resolve().is_relative_to(stored.workspace)]
    if name and len(here or matches) > 1:
        choices = "".join(f"\n  {stored.folder.name}  in {stored.workspace}" for stored in matches)
        raise BadInput(f"Several sessions are named {name!r}. Give one of these:{choices}")
    return here[0] if name and here else matches[0]


def prune() -> None:
    """Unnamed sessions go, traces and all, when they are old or when the newer ones fill their share."""
    total = 0
    for stored in all_stored():
        with contextlib.suppress(OSError):
            if not stored.named:
                if total > KEEP_UNNAMED_BYTES or time.time() - stored.used_at > KEEP_UNNAMED_DAYS * 86_400:
                    stored.delete()
                else:
                    total += stored.size


def _read(folder: Path) -> Stored:
    about = read_json(folder / "session.json")
    return Stored(folder, about["name"], about["workspace"], about["named"])
