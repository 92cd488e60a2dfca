"""What a session knows beside its variables."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rlm_mcp.worker.texts import Source

T = TypeVar("T")

PUBLIC: dict[str, object] = {}


def public(thing: T) -> T:
    """Make a helper or a type part of the sandbox's `rlm` module.

    Snapshots refer to it as `rlm.NAME`, so its file may move, but its name and stored fields may not change.
    """
    thing.__module__ = "rlm"
    PUBLIC[thing.__name__] = thing  # type: ignore[attr-defined]
    return thing


@dataclass
class State:
    """Saved with the variables, field by field: a new field needs only a default."""

    cells: dict[str, str] = field(default_factory=dict)
    sources: dict[str, list[Source]] = field(default_factory=dict)
    """By path, a version for each time that the file was seen changed, oldest first."""
    open_failures: dict[str, str] = field(default_factory=dict)
    """The kind of failure, for each question about an item that has had no answer since."""
    untracked_characters: int = 0
    """Text that sub-models read, but whose origin was lost."""
    rejected_quotes: set[str] = field(default_factory=set)
    fields_read: set[str] = field(default_factory=set)
    """Where llm_map sent one field of each record, and not the rest."""
    mapped: dict[str, dict[str, str]] = field(default_factory=dict)
    """llm_map's answers as JSON, by question and record. The cache knows only whole packs."""
    folder: str = ""
    """The working directory, if a cell changed it."""
    citations: list[dict[str, Any]] = field(default_factory=list)
    """Checked by child RLMs, for the next receipt."""


state = State()

notes: Counter[str] = Counter()


def note(text: str) -> None:
    """Add a line to this step's reply, apart from what the cell prints."""
    notes[text] += 1
