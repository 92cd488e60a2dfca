"""What llm_table gives, in a form that makes sense away from the session."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rlm_mcp.formatting import place
from rlm_mcp.helpers.core.results import Failure
from rlm_mcp.helpers.core.table import Cell, Table
from rlm_mcp.helpers.core.texts import Chunk, Piece, Text
from rlm_mcp.helpers.formats.document import free_key

_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>|&~$]")


class Quote(NamedTuple):
    """Words of a document, with their place and the value that they were given for."""

    quote: str
    value: Any
    source: str | None = None
    page: int | None = None
    start_line: int | None = None
    end_line: int | None = None

    def __str__(self) -> str:
        if not self.start_line or not self.end_line:
            return self.quote
        return f"{place(self.source, self.start_line, self.end_line, self.page)}: {self.quote}"


class Answer(NamedTuple):
    value: Any
    """If it is doubtful, a text that says so, which cannot be added up or taken for an absence."""
    state: str
    """A cell's own, or "edited" where code has put another value into the row."""
    quotes: list[Quote]
    is_doubtful: bool = False


class AnsweredRow(NamedTuple):
    document: dict[str, Any]
    """The columns that tell which document this is."""
    answers: dict[str, Answer]


def answered_rows(table: Table, places: list[Piece | None]) -> list[AnsweredRow]:
    """`places` are those of the table's documents."""
    read = table.task.options.get("field") if table.task else None
    fields = [read] if isinstance(read, str) else read or []
    taken = {name for row in table for name in row}
    rows = []
    for number, (row, cells, item, at) in enumerate(
        zip(table, table.cells, table.inputs, places, strict=True)
    ):
        own = (
            {key: value for key, value in item.items() if key not in fields}
            if isinstance(item, Mapping)
            else {}
        )
        document = {free_key(name, own): value for name, value in _identity(number, at).items()} | own
        answers = {name: _answer(value, cells.get(name), at) for name, value in row.items()}
        named = {
            free_key(key, taken | set(document)) if key in taken else key: value
            for key, value in document.items()
        }
        rows.append(AnsweredRow(named, answers))
    return rows


def _identity(number: int, at: Piece | None) -> dict[str, Any]:
    if at is None or not at.source:
        return {"document": number + 1}
    if isinstance(at, Text) and len(at) == at.origin.length:
        return {"source": at.source}
    return {"source": at.source, "start_line": at.start_line, "end_line": at.end_line}


def _answer(value: Any, cell: Cell | None, document: Piece | None) -> Answer:
    if cell and isinstance(value, Failure):
        said = " | ".join(json.dumps(each, ensure_ascii=False, default=str) for each, _ in cell.values)
        return Answer(
            f"DOUBTFUL ({cell.state}): {said or value.message}", cell.state, _quotes(cell, document), True
        )
    if cell is None or cell.is_doubtful or value != cell.value:
        return Answer(value, "edited", [])
    return Answer(value, "edited" if cell.labelled_by == "fix" else cell.state, _quotes(cell, document))


def _quotes(cell: Cell, document: Piece | None) -> list[Quote]:
    return [_quote(quote, value, document) for value, quotes in cell.values for quote in quotes]


def _quote(quote: Chunk, value: Any, document: Piece | None) -> Quote:
    at = quote if quote.source else document
    if at is None:
        return Quote(str(quote), value)
    return Quote(str(quote), value, at.source, at.page, at.start_line, at.end_line)


def as_fields(row: AnsweredRow, flat: bool) -> dict[str, Any]:
    """Each value, followed by its state and its quotes. With `flat`, the quotes are one text."""
    fields = dict(row.document)
    taken = {*fields, *row.answers}
    for name, answer in row.answers.items():
        quotes = "\n".join(map(str, answer.quotes)) if flat else answer.quotes
        fields[name] = answer.value
        fields[free_key(f"{name}.state", taken)] = answer.state
        fields[free_key(f"{name}.quotes", taken)] = quotes
    return fields


def markdown_lines(cells: list[list[str]]) -> Iterator[str]:
    """A table whose first row is its header. No cell's text is taken as markup."""
    for number, row in enumerate(cells):
        escaped = (re.sub(r"\r\n?|\n", "<br>", _MARKDOWN_SIGN.sub(r"\\\g<0>", cell)) for cell in row)
        yield f"| {' | '.join(escaped)} |\n"
        if not number:
            yield f"|{'---|' * len(row)}\n"
