"""Which records of a source hold some values."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from typing import Any

from rlm_mcp.errors import RlmError
from rlm_mcp.helpers.core.texts import Record, Source, Text
from rlm_mcp.helpers.evidence import disk
from rlm_mcp.helpers.evidence.ledger import ledger, scalars_of
from rlm_mcp.helpers.formats import records
from rlm_mcp.helpers.formats.document import Layout
from rlm_mcp.helpers.formats.names import suffixes_of
from rlm_mcp.helpers.formats.registry import format_for

_MOST_HOLDERS = 20
"""A value that more records hold says nothing of which one is meant."""


class RecordIndex:
    """Records by their values. They must be its own, as a cell may edit those that it has."""

    def __init__(self, own: list[Record], text: Text | None = None) -> None:
        self.text = text
        """Kept so that the file need not be read again."""
        self._records = own
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, record in enumerate(own):
            for value in set(values_of(record).values()):
                self._holders[value].append(number)

    def holding(self, value: str) -> list[Record]:
        return [self._records[number] for number in self._holders.get(value, ())]

    def most_like(self, values: Set[str]) -> list[Record]:
        """The records that hold the most of those of `values` that are rare."""
        holders = [self._holders.get(value, ()) for value in values]
        votes = Counter(number for some in holders if len(some) <= _MOST_HOLDERS for number in some)
        # One vote may be chance, as when an added field equals another record's id.
        enough = max(votes.values(), default=0) - 1
        return [self._records[number] for number in sorted(votes) if votes[number] >= enough]

    def at(self, offset: int) -> Record | None:
        number = bisect_right(self._records, offset, key=lambda record: record.start) - 1
        if number >= 0 and offset < self._records[number].end:
            return self._records[number]
        return None


def values_of(fields: Mapping[Any, Any]) -> dict[str, str]:
    """By dotted name, each value as a text that `.strip()` or `int()` would not have changed."""
    texts = {name: str(value).strip() for name, value in scalars_of(fields).items()}
    return {name: text for name, text in texts.items() if text}


_indexes: dict[Source, RecordIndex] = {}
"""Making one costs as much as the load did, so it is kept until its source has a newer version."""


def is_indexed(source: Source) -> bool:
    return source in _indexes


def indexes_of(sources: list[Source]) -> dict[Source, RecordIndex]:
    """An index for each source that was loaded as records, and whose text can still be had."""
    for source in list(_indexes):
        if source not in ledger.sources.get(source.path, [])[-1:]:
            del _indexes[source]
    for source in sources:
        if source.record_bounds and source not in _indexes:
            _index_anew(source)
    return {source: _indexes[source] for source in sources if source in _indexes}


def _index_anew(source: Source) -> None:
    text = disk.text_of(source)
    if text is None:
        return
    suffix = suffixes_of(source.path)[0] if source.file else ""
    now = disk.read_now(source) if format_for(suffix).read else None
    if now and len(now.document.text) != source.length:
        return  # It has grown, and its sheets have rows that were never loaded.
    sheets = now.document.sheets if now else {}
    try:
        own = records.records_of(text, suffix, sheets, Layout(**source.layout or {}), [])
    except RlmError:
        return
    _indexes[source] = RecordIndex(own, text)
