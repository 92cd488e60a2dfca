"""`templates`: millions of log lines as their few kinds."""

import functools
import os
from array import array
from collections.abc import Iterable, Mapping
from typing import Any

from chunkers import LineIndex
from rlm_mcp.clipping import brief
from rlm_mcp.errors import BadInput
from rlm_mcp.formatting import count
from rlm_mcp.helpers.core.texts import Chunk, Hits, Record, Source, place_of, texts_in
from rlm_mcp.helpers.evidence.disk import text_of
from rlm_mcp.helpers.explore.lines import index_for
from rlm_mcp.helpers.explore.logs.fetching import Checksum, Lines, Log, chunks_at
from rlm_mcp.helpers.explore.logs.grouping import Kind
from rlm_mcp.helpers.explore.logs.mining import BLANK, CONTINUES, FIRST_KIND, Miner
from rlm_mcp.helpers.explore.streaming import check_loaded, stream_files
from rlm_mcp.helpers.formats.logs.entries import Role, long_entries, role_of
from rlm_mcp.helpers.formats.logs.rotation import oldest_first
from rlm_mcp.helpers.formats.memory import collector_paused
from rlm_mcp.helpers.formats.plain_blocks import PlainBlock

_TEMPLATES_SHOWN = 100
_PATTERN_CHARACTERS_SHOWN = 300
_ONLY_LINE_CHARACTERS_SHOWN = 4000
_SLICE = 2**20

Mined = tuple[list[Log], list[int], "array[int]"]
"""The texts, the number of each one's first line, and each line's kind. Snapshots store it as it is."""


class Template(Record):
    """One kind of line. It is a record with "pattern", "count", "traces" and "example", at its example's place."""

    __slots__ = ("_kind", "_sorted", "first", "last")
    first: Chunk
    last: Chunk
    _kind: int
    _sorted: Mined

    @property
    def pattern(self) -> str:
        return str(self["pattern"])

    @property
    def count(self) -> int:
        return int(self["count"])

    @property
    def lines(self) -> Hits:
        """A Chunk for each line of this kind, with its stack trace. They are fetched anew each time."""
        return self.sample(None)

    @collector_paused()
    def sample(self, size: int | None = 5) -> Hits:
        """At most `size` of its lines, evenly spread from the first to the last."""
        import numpy

        if size is not None and (not isinstance(size, int) or size < 0):
            raise BadInput(f"`size` is a number of lines, 0 or more, not {size!r}.")
        numbers = numpy.flatnonzero(numpy.asarray(self._sorted[2]) == self._kind)
        if size is not None and size < len(numbers):
            numbers = numbers[numpy.linspace(0, len(numbers) - 1, size, dtype=int)]
        return _entries_at(self._sorted, numbers.tolist())

    def __repr__(self) -> str:
        traces = f" (+{count(self['traces'], 'trace')})" if self["traces"] else ""
        room = _ONLY_LINE_CHARACTERS_SHOWN if self.count == 1 else _PATTERN_CHARACTERS_SHOWN
        first, *causes = (brief(line, room) for line in self.pattern.split("\n"))
        return "\n    ".join([f"{self.count:,} x {first}{traces}  [{place_of(self.first)}]", *causes])

    def __reduce__(self) -> tuple[Any, ...]:
        _, arguments, _, _, items = super().__reduce__()
        slots = {name: getattr(self, name) for name in Template.__slots__}
        return Template, arguments, (None, slots), None, items


class Templates(list[Template]):
    """It prints a line for each kind."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Templates(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        if not self:
            return "[]"
        total = f"{count(len(self), 'kind')} of {count(sum(each.count for each in self), 'line')}"
        if len(self) > _TEMPLATES_SHOWN:
            total += f"; the first {_TEMPLATES_SHOWN} are shown"
        return "\n".join([f"({total})", *map(repr, self[:_TEMPLATES_SHOWN])])


@collector_paused()
def templates(data: object, *, encoding: str | None = None) -> list[Template]:
    """Boil a log of any format down to its kinds of line, with no model call.

    Use it first on a log: read or label the few patterns, and let code add up their counts.

    Returns a Template for each kind, the commonest first. `.pattern` has <*> for what varies, such as times,
    numbers, ids and names, and `.count` is exact. `.first` and `.last` are Chunks, `.sample(5)` gives a few, and
    `.lines` fetches all. A stack trace stays with its line, and counts with it as one. Different
    exceptions or `err` fields make different kinds, and each cause is a further line of `.pattern`. A Template is also a
    record for `llm_map`, with "pattern", "count", "traces" (how many have one) and "example". With
    field="pattern", a kind's label stays free as its count grows.

    `data` is loaded text, grep's hits, or a Path to a file, folder or glob, which is streamed. `encoding` is for
    a Path. Loaded records, such as a window of entries, stand for their lines in the file.
    Numbers count as varying, so use `grep` to tell status 200 from 404.

    Example:
        kinds = templates(Path("app.log"))
        print(kinds[:20], kinds[-1].first, kinds[0].sample(3))
        labels = llm_map("Is this a sign of trouble?", kinds, field="pattern", labels=["trouble", "routine"])
        print(sum(kind.count for kind, label in zip(kinds, labels) if label == "trouble"))
    """
    miner = Miner()
    logs: list[Log] = []

    def take(origin: Source, pieces: Iterable[str | PlainBlock]) -> None:
        read = Checksum()
        miner.add(read.passing(map(str, pieces)))
        logs.append((origin, read.length, read.checksum))

    if isinstance(data, os.PathLike):
        stream_files(os.fspath(data), encoding, take)
    else:
        check_loaded("templates", data, encoding)
        for text in texts_in(_as_loaded(data) if isinstance(data, list) else data):
            miner.add([text])
            logs.append(text)
    found, kinds = miner.finish()
    lines = (logs, miner.starts, array(kinds.dtype.char, kinds.tobytes()))
    if isinstance(data, os.PathLike | Mapping):
        lines = _as_written(lines)
    return Templates(sorted(_templates(found, lines), key=lambda template: -template.count))


def _as_loaded(items: list[Any]) -> list[Any]:
    """With the lines that each record was loaded from in its place."""

    @functools.cache
    def index_in(source: Source) -> LineIndex:
        text = text_of(source)
        if text is None:
            raise BadInput(
                f"{source.path} has changed since these records were loaded. Load it again, "
                "or pass the text of each record."
            )
        return index_for(text)[0]

    return [
        Chunk(index_in(item.origin), item.start, item.end)
        if isinstance(item, Record) and item.origin and item.origin.record_bounds
        else item
        for item in items
    ]


def _as_written(lines: Mined) -> Mined:
    """With rotated files from the oldest on, so that `first` is the earliest line."""
    logs, starts, kinds = lines
    names = [(getattr(log, "source", "") or "") if isinstance(log, str) else log[0].path for log in logs]
    order = oldest_first(names)
    ends = [*starts[1:], len(kinds)]
    moved = array(kinds.typecode)
    moved_starts = []
    for at in order:
        moved_starts.append(len(moved))
        moved += kinds[starts[at] : ends[at]]
    return [logs[at] for at in order], moved_starts, moved


def _templates(mined: list[Kind], lines: Mined) -> list[Template]:
    """In the order in which they first appear."""
    import numpy

    kinds = numpy.asarray(lines[2])
    size = FIRST_KIND + len(mined)
    counts, firsts, lasts = _occurrences(kinds, size)
    traced = _traced(kinds)
    trace_counts, first_traced, _ = _occurrences(kinds[traced], size)
    examples = [
        int(traced[first_traced[kind]]) if trace_counts[kind] else firsts[kind] for kind in range(size)
    ]
    numbers = sorted({*firsts[FIRST_KIND:], *lasts[FIRST_KIND:], *examples[FIRST_KIND:]})
    chunks = dict(zip(numbers, _entries_at(lines, numbers), strict=True))
    found = []
    for kind in sorted(range(FIRST_KIND, size), key=firsts.__getitem__):
        example = chunks[examples[kind]]
        fields = {
            "pattern": _pattern_of(mined[kind - FIRST_KIND], example if counts[kind] == 1 else None),
            "count": counts[kind],
            "traces": trace_counts[kind],
            "example": str(example),
        }
        line = example.start_line
        template = Template(
            fields, example.origin, example.start, example.end, line, line + example.count("\n")
        )
        template.first = chunks[firsts[kind]]
        template.last = chunks[lasts[kind]]
        template._kind = kind
        template._sorted = lines
        found.append(template)
    return found


def _pattern_of(kind: Kind, only_entry: str | None) -> str:
    """A line for the message, and one for each cause. Nothing varies in an entry that occurs once."""
    if only_entry is not None:
        lines = only_entry.split("\n")
        if len(lines) == 1:
            return lines[0]
        special = ((at, role_of(line), line) for at, line in enumerate(lines))
        entries = long_entries((each for each in special if each[1] is not Role.PLAIN), {0})
        return "\n".join([lines[0], *(lines[at].strip() for entry in entries for at in entry.causes)])
    first, *causes = kind.pattern.split("\n")
    # Far along a structured line, the cause would be cut from what is printed.
    if len(first) > _PATTERN_CHARACTERS_SHOWN:
        causes = [*kind.causes, *causes]
    return "\n".join([first, *causes])


def _occurrences(kinds: Any, size: int) -> tuple[list[int], list[int], list[int]]:
    """How often each kind stands in `kinds`, and where first and last. Slices keep the memory small."""
    import numpy

    counts = numpy.zeros(size, int)
    firsts = numpy.full(size, len(kinds))
    lasts = numpy.zeros(size, int)
    for start in range(0, len(kinds), _SLICE):
        part = kinds[start : start + _SLICE].astype(int)
        places = numpy.arange(start, start + len(part))
        counts += numpy.bincount(part, minlength=size)
        numpy.minimum.at(firsts, part, places)
        numpy.maximum.at(lasts, part, places)
    return counts.tolist(), firsts.tolist(), lasts.tolist()


def _traced(kinds: Any) -> Any:
    """The numbers of the lines that others go on with."""
    import numpy

    is_filled = kinds != BLANK
    filled = kinds[is_filled]
    has_more = numpy.zeros(len(filled), bool)
    has_more[:-1] = (filled[:-1] >= FIRST_KIND) & (filled[1:] == CONTINUES)
    marks = numpy.zeros(len(kinds), bool)
    marks[is_filled] = has_more
    return numpy.flatnonzero(marks)


def _entries_at(lines: Mined, numbers: list[int]) -> Hits:
    logs, starts, kinds = lines
    return chunks_at(logs, starts, (_extent(kinds, number) for number in numbers))


def _extent(kinds: "array[int]", first: int) -> Lines:
    after = first + 1
    for number in range(first + 1, len(kinds)):
        if kinds[number] >= FIRST_KIND:
            break
        if kinds[number] == CONTINUES:
            after = number + 1
    return first, after
