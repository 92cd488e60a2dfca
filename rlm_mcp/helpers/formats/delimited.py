"""CSV and TSV, with whichever separator they were saved."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from rlm_mcp.errors import BadInput
from rlm_mcp.formatting import count
from rlm_mcp.helpers.formats import formulas, headers, tables
from rlm_mcp.helpers.formats.document import Document, Item, Layout, Row, Unreadable, broken_row
from rlm_mcp.helpers.formats.format import Format
from rlm_mcp.helpers.formats.output import Output, as_text, cells_of
from rlm_mcp.helpers.formats.plain import normalise_newlines
from rlm_mcp.helpers.formats.report import some

_SEPARATORS = ",\t;|"
_ROWS_PER_BLOCK = 1000
_SAMPLE_CHARACTERS = 2**18
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_MARKUP = re.compile(r"\s*<(?:[!?]|html|head|meta|body|style|div|table)", re.IGNORECASE)
_QUOTED_OR_COMMENT = re.compile(r'"[^"]*"|^# [^\n]*, .*', re.MULTILINE)
_COMMA_OF_PROSE = re.compile(r"[,;] |\d,\d{3}\b")

csv.field_size_limit(2**31 - 1)


def items(document: Document, layout: Layout, remarks: list[str], usual: str | None = None) -> Iterator[Item]:
    """`usual` is the separator that the file's suffix stands for."""
    text = document.text
    if layout.at:
        raise BadInput("`at` names a place in JSON, or a sheet. This is one table: leave it out.")
    if _MARKUP.match(text) and not layout.separator:
        raise Unreadable(
            "HTML or XML, whatever its name",
            "In code, pandas.read_html(open(path)) gives the tables of a web page.",
        )
    hint = _EXCEL_HINT.match(text)
    separator = layout.separator or (hint[1] if hint else separator_of(text, usual))
    if not separator:
        raise Unreadable(
            "neither JSON, JSON Lines nor a table",
            "Load it as text and split it in code, or name the table's separator: "
            "load(path, 'records', separator=',').",
        )
    if separator != usual:
        remarks.append(f"Read as a table with {separator!r} between cells; separator= names another")
    rows = _rows_as_meant(text, separator, layout, remarks)
    return tables.items(islice(rows, 1 if hint else 0, None), layout, remarks, "line", text)


def _rows_as_meant(text: str, separator: str, layout: Layout, remarks: list[str]) -> Iterator[Row]:
    """A quote that opens one cell and another that ends a later one make one row of all between them."""
    if layout.quotes is False:
        yield from _plain_rows(text, 0, len(text), 1, separator)
        return
    width = 0
    stray: list[str] = []
    quotes_properly = cache(partial(_quotes_properly, text, separator))

    def is_stray(row: Row) -> bool:
        source = text[row.start : row.end]
        if _swallows_rows(source, separator, width or len(row.cells)):
            return True
        return _may_be_rows(source, separator, len(row.cells)) and not quotes_properly()

    for row in rows_of(text, separator, layout.keep_broken):
        is_odd = len(row.cells) < width or text.find("\n", row.start, row.end) >= 0
        if layout.quotes or not is_odd or not is_stray(row):
            width = max(width, len(row.cells))
            yield row
            continue
        if separator != "\t" and not layout.keep_broken:
            raise BadInput(
                f"The quote that opens at line {row.number} takes in lines that look like rows of their own. "
                "If they are, pass keep_broken=True, and if they are one cell, pass quotes=True: "
                "load(path, 'records', quotes=True)."
            )
        stray.append(str(row.number))
        yield from _plain_rows(text, row.start, row.end, row.number, separator)
    if stray:
        remarks.append(
            f"Stray quotes (line {some(stray)}) are read as text; quotes=True makes them join cells"
        )


def _swallows_rows(source: str, separator: str, width: int) -> bool:
    first, *rest = (line.split(separator) for line in source.split("\n"))
    if width < 2 or len(first) < width:
        return False
    if not rest:
        return separator == "\t" and len(first) == width
    kind = headers.kind_of(first[0])
    may_be_spaced = first[1].startswith(" ") or (bool(kind) and len(rest) > 3)
    rows = sum(
        1 for cells in rest if _is_row(cells, width, may_be_spaced) and headers.kind_of(cells[0]) == kind
    )
    # A line of prose often has a comma or two, so one such line is no evidence by itself.
    is_telling = separator == "\t" or bool(kind) or rows > 2 or width > 3
    return is_telling and rows > len(rest) / 2


def _may_be_rows(source: str, separator: str, width: int) -> bool:
    """Weaker evidence, for a narrow table of words: each line has its cells, and none reads as prose."""
    lines = source.split("\n")
    is_even = width > 1 and all(_is_row(line.split(separator), width, False) for line in lines)
    return len(lines) > 1 and is_even and not _COMMA_OF_PROSE.search(source)


def _quotes_properly(text: str, separator: str) -> bool:
    """A program that put quotes where they were needed has left none astray."""
    for row in rows_of(text, separator, keep_broken=True):
        source = text[row.start : row.end]
        is_needed = "\n" in source or '""' in source or source.count(separator) >= len(row.cells) > 1
        if is_needed and not _may_be_rows(source, separator, len(row.cells)):
            return True
    return False


def _is_row(cells: list[str], width: int, may_be_spaced: bool) -> bool:
    """In code a line starts with its tab, and in prose a space or a number's thousands follow the comma."""
    if len(cells) != width or not cells[0].strip('"'):
        return False
    is_number = width == 2 and cells[0].isdecimal() and cells[1][:3].isdecimal()
    return (may_be_spaced or not cells[1].startswith(" ")) and not is_number


def _plain_rows(text: str, start: int, end: int, number: int, separator: str) -> Iterator[Row]:
    for line in text[start:end].removesuffix("\n").split("\n"):
        yield Row(line.split(separator), start, start + len(line), number)
        start += len(line) + 1
        number += 1


def separator_of(text: str, usual: str | None) -> str | None:
    """The one that splits the most rows into the same number of cells. csv.Sniffer fails on titles."""
    widths = {separator: _widths(text[:_SAMPLE_CHARACTERS], separator) for separator in _SEPARATORS}
    best = max(
        widths, key=lambda each: (_evenness(widths[each]), each == usual, max(widths[each], default=0))
    )
    # A file that is named as a table may be ragged, as long as nearly all its rows are split.
    ragged = usual and widths[best].count(1) < len(widths[best]) / 5
    return best if ragged or _evenness(widths[best]) > 0.5 else usual


def _widths(sample: str, separator: str) -> list[int]:
    rows = islice(rows_of(sample, separator, keep_broken=True), _SAMPLE_ROWS)
    return [len(row.cells) for row in rows if headers.filled(row)]


def _evenness(widths: list[int]) -> float:
    """The share of rows that have the commonest width. Those above them may be titles, and weigh less."""
    for width, alike in Counter(width for width in widths if width > 1).most_common(1):
        above = widths.index(width)
        return alike / (len(widths) - above + math.ceil(above / 5))
    return 0


def rows_of(text: str, separator: str, keep_broken: bool = False) -> Iterator[Row]:
    position = 0

    def lines() -> Iterator[str]:
        nonlocal position
        while position < len(text):
            start = position
            position = text.find("\n", start) + 1 or len(text)
            yield text[start:position]

    # Only where every separator has a space after it is that space not part of the value.
    first = _QUOTED_OR_COMMENT.sub("_", text[:_SAMPLE_CHARACTERS]).partition(separator)[2].partition("\n")[0]
    spaced = first.startswith(" ") and first.count(separator) == first.count(separator + " ")
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=spaced, strict=True)
    number = 1
    while position < len(text):
        start = position
        try:
            cells = next(reader)
        except csv.Error as error:
            position = text.find("\n", start) + 1 or len(text)
            cells = _despite_quotes(text[start:position].rstrip("\n"), separator)
            if isinstance(cells[0], tables.Unparsed) and not keep_broken:
                raise broken_row(number, f"a quote is not closed at its cell's end ({error})") from None
            reader = csv.reader(lines(), reader.dialect)
        yield Row(cells, start, position - 1 if text[position - 1] == "\n" else position, number)
        number += text.count("\n", start, position)


def _despite_quotes(line: str, separator: str) -> list[str]:
    # Most programs that write TSV quote nothing, so there a quote is just a character.
    return line.split("\t") if separator == "\t" else [tables.Unparsed(line)]


def write(value: object, output: Output, usual: str) -> None:
    if isinstance(value, bytes | bytearray):
        raise BadInput("Bytes cannot be checked for formulas. Decode them first, or write the rows.")
    changes = (
        _write_text(value, output, usual) if isinstance(value, str) else _write_rows(value, output, usual)
    )
    if changes:
        output.remarks.append(
            f"Put an apostrophe before {count(changes, 'cell')} that a spreadsheet would run as a formula."
        )


def _write_text(text: str, output: Output, usual: str) -> int:
    """Text that is CSV already stays as it is, but for its formulas. Returns how many there were."""
    body = normalise_newlines(text).lstrip("\ufeff")
    hint = _EXCEL_HINT.match(body)
    separator = hint[1] if hint else separator_of(body, usual) or usual
    rows = 0
    for row in rows_of(body, separator, keep_broken=True):
        if row.cells and isinstance(row.cells[0], tables.Unparsed):
            raise BadInput(
                f"Line {row.number} of this text is not CSV: a quote is not closed at its cell's end. "
                "Write a list of rows or dicts, or use a text file."
            )
        rows += 1
    safe, changes = formulas.defused(text, separator, is_guess=True)
    output.write(safe)
    output.remarks.insert(0, f"{count(rows, 'row')}.")
    return changes


def _write_rows(value: object, output: Output, separator: str) -> int:
    rows = list(output.rows(value, flat=True))
    changes = 0
    cells = cells_of(rows)
    while block := list(islice(cells, _ROWS_PER_BLOCK)):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(map(as_text, row) for row in block)
        safe, found = formulas.defused(text.getvalue(), separator, is_guess=False)
        output.write(safe)
        changes += found
    output.remarks.insert(0, f"{count(len(rows), 'row')}.")
    return changes


def _table(*suffixes: str, usual: str) -> Format:
    return Format(
        suffixes, records=partial(items, usual=usual), write=partial(write, usual=usual), is_table=True
    )


CSV = _table(".csv", usual=",")
TSV = _table(".tsv", ".tab", usual="\t")
PSV = _table(".psv", usual="|")
