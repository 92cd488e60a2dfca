"""`load`: a file, a folder or a glob, as text or as records."""

import os
from typing import Any

from rlm_mcp.clipping import count
from rlm_mcp.errors import BadInput, OverLimit
from rlm_mcp.worker.files import Selection
from rlm_mcp.worker.readers import memory, records
from rlm_mcp.worker.readers.document import Layout, Unreadable
from rlm_mcp.worker.readers.formats import Reader
from rlm_mcp.worker.readers.plain import codec_named, normalise_newlines
from rlm_mcp.worker.readers.report import Report
from rlm_mcp.worker.state import note, public
from rlm_mcp.worker.texts import Record, Text, new_group, remember

__all__ = ["load", "normalise_newlines", "records_in"]

_FORMATS = ("text", "records", "source")


@public
def load(
    path: str | os.PathLike[str],
    format: str = "text",
    *,
    at: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    keep_broken: bool = False,
) -> Any:
    """A file as a str, a folder or glob as {path: str}, or with format="records" a list of dicts.

    PDF, DOCX, XLSX and HTML give their text (format="source" keeps HTML's markup); gz, bz2 and xz are
    unpacked. For records, `at` is a place in JSON ("data.items") or a sheet, `header` the line of a table's
    column names (0 for none), and `keep_broken` keeps a broken row as {"unparsed": text}.
    """
    layout = Layout(at or None, header, separator, keep_broken)
    _check(path, format, layout)
    encoding = codec_named(encoding) if encoding else None
    selection = Selection(os.fspath(path))
    report = Report(selection)
    alone, group = selection.kind == "file", new_group()
    loaded: dict[str, Any] = {}
    for name, file in selection:
        reader = Reader(name, file, encoding, asked_for=name if alone else selection.path)
        reader.renders &= format == "text"
        try:
            if format == "records" and not (alone or reader.named or reader.suffix in records.SUFFIXES):
                raise Unreadable("not JSON or a table")
            loaded[name] = _read(
                name, reader, (group, len(loaded)), layout if format == "records" else None, report
            )
        except (BadInput, OverLimit, MemoryError) as error:
            if isinstance(error, Unreadable) and not alone:
                report.skip(name, error.reason)
                continue
            where = name if alone else f"{path} ({count(selection.count, 'file')}), at {name}"
            loaded.clear()
            raise _explained(error, where) from None
    if not loaded:
        raise BadInput(f"Nothing in {path} could be loaded. {report.skipped() or 'It holds no files.'}")
    report.tell()
    if format == "records":
        return [record for of_one_file in loaded.values() for record in of_one_file]
    return loaded.popitem()[1] if alone else loaded


def records_in(text: Text, at: str | None = None) -> list[Record]:
    """The records in pasted JSON, JSON Lines or CSV."""
    remarks: list[str] = []
    try:
        found = records.records_of(text, "", {}, Layout(at or None), remarks)
    except BadInput as error:
        raise _explained(error, "this text as records") from None
    for remark in remarks:
        note(f"{remark}.")
    return found


def _read(
    name: str, reader: Reader, key: tuple[str, int], layout: Layout | None, report: Report
) -> Text | list[Record]:
    document = reader.whole()
    details = {"encoding": document.encoding, "page_starts": document.page_starts}
    text = remember(name, document.text, reader.stamp, key, **details)
    document.text = ""  # Frees the first copy before records are made.
    value = (
        records.records_of(text, reader.suffix, document.sheets, layout, reader.remarks) if layout else text
    )
    if not text and not report.among_many:
        reader.remarks.append("The file is empty")
    if document.encoding:
        report.encodings[document.encoding] += 1
    report.add(name, reader.remarks)
    return value


def _explained(error: Exception, where: str) -> Exception:
    if isinstance(error, MemoryError):
        error = memory.too_large("It")
    cause = f"it is {error}" if isinstance(error, Unreadable) else error
    return (OverLimit if isinstance(error, OverLimit) else BadInput)(f"Cannot load {where}: {cause}")


def _check(path: object, format: str, layout: Layout) -> None:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise BadInput("load takes one path: a file, a folder ('.' for the whole root) or a glob.")
    if format not in _FORMATS:
        raise BadInput(
            f"format is 'text', 'records' or 'source', not {format!r}. The file's type is read from its name."
        )
    if format != "records" and layout != Layout():
        raise BadInput("`at`, `header`, `separator` and `keep_broken` need format='records'.")
    if layout.at is not None and not isinstance(layout.at, str):
        raise BadInput("`at` is text: keys joined by dots, such as 'data.items', or a sheet's name.")
    if layout.header is not None and (type(layout.header) is not int or layout.header < 0):
        raise BadInput("`header` is the number of the line with the column names, from 1, or 0 for none.")
    separator = layout.separator
    if separator is not None and (
        not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'
    ):
        raise BadInput(f"`separator` is one character, such as ';' or a tab, not {separator!r}.")
