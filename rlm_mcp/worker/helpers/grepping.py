"""`grep`: the lines that match, in loaded text or streamed from files."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from chunkers import LineIndex, Span
from rlm_mcp.clipping import count
from rlm_mcp.errors import BadInput, OverLimit
from rlm_mcp.worker.files import Selection
from rlm_mcp.worker.readers import memory
from rlm_mcp.worker.readers.document import Unreadable
from rlm_mcp.worker.readers.formats import Reader
from rlm_mcp.worker.readers.plain import codec_named
from rlm_mcp.worker.readers.report import Report
from rlm_mcp.worker.state import note, public
from rlm_mcp.worker.texts import Chunk, Source, Text, index_of, new_group, texts_in

_ASKS_FOR_NEWLINE = re.compile(r"\n|(?<!\\)(\\\\)*\\n|\[\\s\\S]|\[\\S\\s]|\(\?[a-z]*s[a-z]*:")
_STREAMED_REACH = 2**16
"""How far past its first line a match over several lines is sure to be seen in a stream."""
_MOST_HELD = 2**24
_BYTES_A_STREAMED_HIT = 700


@public
def grep(
    pattern: str | re.Pattern[str], data: object, around: int = 0, *, encoding: str | None = None
) -> list[Chunk]:
    """A Chunk for each line that matches, with `around` lines on either side.

    `data` is loaded text (a str, a dict or a list of them), or a Path to a file, folder or glob, which is
    streamed and so can be of any size. A match stays in its line unless the pattern has \\n or (?s).
    """
    finder = _Finder(pattern, around)
    if isinstance(data, os.PathLike):
        return _in_files(finder, os.fspath(data), codec_named(encoding) if encoding else None)
    if encoding:
        raise BadInput("`encoding` is for a Path. Loaded text is decoded already.")
    hits: list[Chunk] = []
    for text in texts_in(data):
        if first := finder.regex.search(text):
            index, offset = index_of(text)
            hits += [Chunk(index, offset + start, offset + end) for start, end in finder.spans(text, first)]
    if type(data) is str and len(data) < 1000 and (os.path.exists(data) or re.fullmatch(r"\S*\*\S*", data)):
        note(f"grep looked in the text {data!r} itself. To look in files, pass Path({data!r}).")
    return hits


class _Finder:
    def __init__(self, pattern: str | re.Pattern[str], around: int) -> None:
        source, flags = (pattern.pattern, pattern.flags) if isinstance(pattern, re.Pattern) else (pattern, 0)
        if not isinstance(source, str):
            raise BadInput(f"The pattern comes first, and is text, not {type(source).__name__}.")
        if not isinstance(around, int) or around < 0:
            raise BadInput(f"`around` is a number of lines, 0 or more, not {around!r}.")
        try:
            self.regex = re.compile(source, flags | re.MULTILINE)
        except (re.error, OverflowError) as error:
            raise BadInput(
                f"The pattern is not a valid regular expression: {error}. For plain text, use re.escape(text)."
            ) from None
        self.around = around
        # In [^\n] a newline is named only to be kept out.
        asked = re.sub(r"\[\^[^\]]*\]", "", source)
        self.crosses_lines = bool(self.regex.flags & re.DOTALL or _ASKS_FOR_NEWLINE.search(asked))

    def spans(self, text: str, first: re.Match[str]) -> Iterable[Span]:
        lines = self.lines(text, first)
        return (self.widened(text, *line) for line in lines) if self.around else lines

    def lines(self, text: str, match: re.Match[str] | None) -> Iterator[Span]:
        """The matching lines from `match` on. Searching the whole text is far faster than line by line."""
        search, length = self.regex.search, len(text)
        while match:
            match_start, match_end = match.span()
            start = text.rfind("\n", 0, match_start) + 1
            if start == length:
                return
            end = text.find("\n", match_start)
            if end < 0:
                end = length
            if match_end <= end:
                yield start, end
            elif self.crosses_lines:
                end = _end_of_line(text, match_end - 1)
                yield start, end
            else:
                # As `\s*` or `[^x]*` will, the match ran over a line end. Each of its lines is tried alone.
                while True:
                    if search(text, start, end):
                        yield start, end
                    if end + 1 >= min(match_end, length):
                        break
                    start, end = end + 1, _end_of_line(text, end + 1)
            match = search(text, end + 1) if end < length else None

    def widened(self, text: str, start: int, end: int) -> Span:
        for _ in range(self.around):
            if end + 1 >= len(text):
                break
            end = _end_of_line(text, end + 1)
        return _lines_back(text, start, self.around), end


def _end_of_line(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _lines_back(text: str, position: int, lines: int) -> int:
    """The start of the line that is `lines` above the one at `position`."""
    start = text.rfind("\n", 0, position) + 1
    for _ in range(lines):
        if not start:
            break
        start = text.rfind("\n", 0, start - 1) + 1
    return start


def _in_files(finder: _Finder, path: str, encoding: str | None) -> list[Chunk]:
    selection = Selection(path)
    report = Report(selection)
    hits: list[Chunk] = []
    group, room = new_group(), memory.free_memory() // 2
    for name, file in selection:
        reader = Reader(name, file, encoding, asked_for=selection.path if report.among_many else name)
        origin = Source(name, length=-1)
        try:
            for lines, start, line in _streamed(finder, _pieces(reader, origin)):
                text = Text(lines, origin, start, line, key=(group, len(hits)))
                hits.append(Chunk(LineIndex(text), 0, len(lines)))
                room -= _BYTES_A_STREAMED_HIT + 2 * len(lines)
                if room < 0:
                    raise OverLimit(
                        f"{count(len(hits), 'line')} matched by {name}:{line}, and more will not fit in "
                        "memory. Narrow the pattern, or count as you go with `for line in open(path)`."
                    )
        except Unreadable as error:
            if not report.among_many:
                raise BadInput(f"Cannot grep {name}: it is {error}") from None
            report.skip(name, error.reason)
        report.add(name, reader.remarks)
    report.tell()
    return hits


def _pieces(reader: Reader, origin: Source) -> Iterable[str]:
    if reader.streams:
        return reader.pieces()
    document = reader.whole()
    origin.page_starts = document.page_starts
    return [document.text]


def _streamed(finder: _Finder, pieces: Iterable[str]) -> Iterator[tuple[str, int, int]]:
    """Each hit's text, offset and first line. Between pieces, only what a later hit may need is held."""
    reach = _STREAMED_REACH if finder.crosses_lines else 0
    held, offset, resume = "", 0, 0
    line, counted_to = 1, 0
    for piece in chain(pieces, [None]):
        if piece and len(held) > _MOST_HELD:
            raise Unreadable(
                f"made of lines too long to stream (over {_MOST_HELD:,} characters, with those around)",
                "Load it, or read it in blocks with open(path).read(size).",
            )
        held += piece or ""
        # A line is settled once it and the lines that it shows after it are whole.
        settled = len(held) if piece is None else _lines_back(held, max(len(held) - reach, 0), finder.around)
        first = finder.regex.search(held, resume) if resume < settled else None
        for start, end in finder.lines(held, first):
            if start >= settled:
                break
            resume = end + 1
            start, end = finder.widened(held, start, end)
            line, counted_to = line + held.count("\n", counted_to, start), start
            yield held[start:end], offset + start, line
        if piece is None:
            return
        resume = max(resume, settled)
        # One line more than is shown, so that \A cannot match in the middle of the file.
        done = _lines_back(held, settled, finder.around + 1)
        if done > counted_to:
            line, counted_to = line + held.count("\n", counted_to, done), done
        held, offset, resume, counted_to = held[done:], offset + done, resume - done, counted_to - done
