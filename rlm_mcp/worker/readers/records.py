"""A document's records, each with its true place in the text."""

import re
from collections.abc import Iterator

from rlm_mcp.errors import BadInput
from rlm_mcp.worker.limits import free_memory
from rlm_mcp.worker.readers import delimited, json_records, memory, workbook
from rlm_mcp.worker.readers.document import Item, Layout, Row
from rlm_mcp.worker.readers.formats import WORKBOOKS
from rlm_mcp.worker.texts import Record, Text

SUFFIXES = (*json_records.SUFFIXES, *delimited.SEPARATORS, *WORKBOOKS)

_FENCED = re.compile(r"(\s*```\w*\n)(.*\n)```\s*", re.DOTALL)
_FORECAST_EVERY = 50_000


def records_of(
    text: Text, suffix: str, sheets: dict[str, list[Row]], layout: Layout, remarks: list[str]
) -> list[Record]:
    records: list[Record] = []
    line, counted_to = 1, 0
    free_before = 0
    try:
        for fields, start, end in _items(text, suffix, sheets, layout, remarks):
            first = line + text.count("\n", counted_to, start)
            line, counted_to = first + text.count("\n", start, end), end
            records.append(Record(fields, text.origin, start, end, first, line))
            if len(records) % _FORECAST_EVERY == 0:
                free_before = free_before or free_memory()
                _forecast(free_before, records, len(text))
    except RecursionError:
        raise BadInput("This JSON is nested too deeply to parse. Load it as text.") from None
    text.origin.lines = text.end_line if text else 0
    # Records of one table have the same keys, even where a column's first value comes late.
    if suffix not in json_records.SUFFIXES and not json_records.START.match(text):
        _even_out(records)
    return records


def _items(
    text: str, suffix: str, sheets: dict[str, list[Row]], layout: Layout, remarks: list[str]
) -> Iterator[Item]:
    if sheets:
        return workbook.items(sheets, layout, remarks)
    if fenced := _FENCED.fullmatch(text):
        # Copied from a chat. Blanking the fence keeps the offsets and lines of what it holds.
        text = re.sub(r"[^\n]", " ", fenced[1]) + fenced[2]
    if suffix in json_records.SUFFIXES or (suffix not in SUFFIXES and json_records.START.match(text)):
        if layout.header is not None or layout.separator:
            raise BadInput("`header` and `separator` are for tables, and this is JSON. Leave them out.")
        return json_records.items(text, suffix, layout, remarks)
    return delimited.items(text, suffix, layout, remarks)


def _forecast(free_before: int, records: list[Record], length: int) -> None:
    """Records take many times their text's size: refuse as soon as those so far show that."""
    measured = records[-1].end - records[_FORECAST_EVERY - 1].end
    if measured:
        per_character = (free_before - free_memory()) / measured
        memory.require(per_character * (length - records[-1].end), "Making the rest of its records")


def _even_out(records: list[Record]) -> None:
    keys = list(max(records, key=len, default=()))
    for record in records:
        if len(record) < len(keys) and "unparsed" not in record:
            values = {key: record.get(key, "") for key in keys}
            record.clear()
            record.update(values)
