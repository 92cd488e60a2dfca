"""`load`: a file, a folder or a glob, as text or as records."""

import os
from dataclasses import asdict, replace
from typing import Any, BinaryIO

from rlm_mcp.errors import BadInput, OverLimit
from rlm_mcp.helpers.code.revisions import PastContents
from rlm_mcp.helpers.core.notes import note
from rlm_mcp.helpers.core.texts import Record, Text, new_group
from rlm_mcp.helpers.evidence import disk
from rlm_mcp.helpers.evidence.ledger import ledger, remember
from rlm_mcp.helpers.formats import json_records, memory, records
from rlm_mcp.helpers.formats.contents import Contents
from rlm_mcp.helpers.formats.document import Layout, Unreadable
from rlm_mcp.helpers.formats.logs.records import require_log
from rlm_mcp.helpers.formats.logs.rotation import oldest_first
from rlm_mcp.helpers.formats.members import Member, descriptor_of
from rlm_mcp.helpers.formats.plain import codec_named, normalise_newlines
from rlm_mcp.helpers.formats.reader import Reader
from rlm_mcp.helpers.formats.report import Report

__all__ = ["load", "normalise_newlines", "records_in"]

_FORMATS = ("text", "records", "source")
_FILES_BETWEEN_CHECKS = 200
_HEADROOM_BYTES = 2**24
_MAY_BE_SETTINGS = "XML, YAML or a database, which give records when a path or a glob names them"


def load(
    path: str | os.PathLike[str],
    format: str = "text",
    *,
    at: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    keep_broken: bool = False,
    quotes: bool | None = None,
    revision: str | None = None,
    timezone: str | None = None,
    year: int | None = None,
) -> Any:
    """Read a file, a folder or a glob, as text or as records.

    Use it in place of `open`: what it gives knows its path and lines, so it can be cited, and counts in
    `coverage`. A file gives a str, and a folder, a glob or a zip or tar archive gives {path: str}; a path may go
    on inside an archive. With format="records", CSV, JSON, JSON Lines, XML, YAML, workbooks, Parquet, SQLite and
    mail give one list of dicts.

    PDF, Word, slides, EPUB, HTML and mail give their text, and format="source" keeps HTML's markup. Files that
    end in .gz, .bz2, .xz or .zst are unpacked. For records, `at` is a place in JSON or YAML ("data.items", or
    "*.items" for a list in each), an XML tag, a sheet or a table. `header` is the line with a table's column
    names (0 for none), `quotes` says whether quotes in CSV enclose cells, and `keep_broken` keeps a broken row
    as {"unparsed": text}.

    A log gives an entry a record: "time" (ISO 8601, in UTC where its zone is known), "level" and "text", with its
    stack trace. `timezone` and `year` are for times that lack them.

    What is loaded is a copy. If the file changes, a step that uses the copy says so: load it again.
    With revision="v1", a tag, branch or hash, the files are as git has them there, and are cited as "v1:PATH".

    Example:
        book = load("book.txt")
        files = load("src")
        tickets = load("tickets.csv", "records")
        print(len(book), list(files), tickets[0]["body"], tickets[0].start_line)
    """
    layout = Layout(at or None, header, separator, keep_broken, quotes, timezone, year)
    _check(path, format, layout)
    encoding = codec_named(encoding) if encoding else None
    selection = _select(os.fspath(path), revision)
    loaded = _Load(selection, format, layout, encoding).by_name()
    if format == "records":
        names = list(loaded)
        return [record for at in oldest_first(names) for record in loaded[names[at]]]
    if isinstance(selection, PastContents):
        loaded = {name.removeprefix(f"{selection.revision}:"): text for name, text in loaded.items()}
    return loaded.popitem()[1] if selection.kind == "file" else loaded


def _select(path: str, revision: str | None) -> Contents:
    return Contents(path) if revision is None else PastContents(path, revision)


def records_in(text: Text, at: str | None = None) -> list[Record]:
    """The records in pasted JSON, JSON Lines or CSV."""
    remarks: list[str] = []
    layout = Layout(at or None)
    try:
        found = records.records_of(text, "", {}, layout, remarks)
    except BadInput as error:
        way = " It has no path until the tool rlm_write has saved it." * ("(path" in str(error))
        raise BadInput(f"{_explained(error, 'this text as records')}{way}") from None
    for remark in remarks:
        note(f"{remark}.")
    ledger.record_load(text, remarks, asdict(layout))
    text.origin.pasted = str(text)
    return found


class _Load:
    """One call of `load`."""

    def __init__(self, selection: Contents, format: str, layout: Layout, encoding: str | None) -> None:
        self._selection = selection
        self._format = format
        self._layout = layout
        self._encoding = encoding
        self._report = Report(selection)
        self._group = new_group()
        self._takes_settings = False

    def by_name(self) -> dict[str, Any]:
        loaded = self._all()
        if not loaded and _MAY_BE_SETTINGS in self._selection.skipped:
            self._selection = _select(self._selection.path, getattr(self._selection, "revision", None))
            self._report = Report(self._selection)
            self._takes_settings = True
            loaded = self._all()
        if not loaded:
            raise BadInput(f"Nothing in {self._selection.path} could be loaded. {self._report.skipped()}")
        if self._format == "records":
            self._doubt_other_kinds(loaded)
        self._report.tell()
        ledger.record_skipped(self._selection.skipped)
        return dict(sorted(loaded.items()))

    def _doubt_other_kinds(self, loaded: dict[str, list[Record]]) -> None:
        """An export keeps its users and its settings beside its messages, and one list would count them all."""
        for name, doubt in records.of_another_kind(loaded).items():
            ledger.sources[name][-1].doubts += (str(doubt),)
            self._report.add(name, [doubt])

    def _all(self) -> dict[str, Any]:
        loaded: dict[str, Any] = {}
        for name, file in self._selection:
            try:
                loaded[name] = self._one(name, file, len(loaded))
            except (BadInput, OverLimit, MemoryError) as error:
                if isinstance(error, Unreadable) and self._report.among_many:
                    self._report.skip(name, error.reason)
                    continue
                loaded.clear()
                memory.release(error)
                many = f" (one of the files in {self._selection.path})" if self._report.among_many else ""
                raise _explained(error, name + many) from None
        return loaded

    def _one(self, name: str, file: BinaryIO, number: int) -> Text | list[Record]:
        reader = Reader(name, file, self._encoding, self._selection, keep_markup=self._format != "text")
        as_records = self._format == "records"
        if as_records and not reader.named:
            if not reader.format.records:
                require_log(reader.suffix, reader.start() if reader.streams else "")
            if reader.format.is_often_settings and not self._takes_settings:
                raise Unreadable(_MAY_BE_SETTINGS)
        layout = replace(self._layout, among_files=self._report.among_many)
        if number % _FILES_BETWEEN_CHECKS == _FILES_BETWEEN_CHECKS - 1:
            memory.require(_HEADROOM_BYTES, "Going on to the rest")
        # Taken first, so that an edit made during the reading counts as a change.
        signature = disk.signature_of(descriptor_of(file))
        document = reader.whole()
        details = {"encoding": document.encoding, "page_starts": document.page_starts}
        text = remember(name, document.text, reader.stamp, (self._group, number), **details)
        disk.remember_file(text.origin, self._selection, signature, self._encoding, reader.keeps_markup)
        document.text = ""  # Frees the first copy before records are made.
        value: Text | list[Record] = text
        if as_records:
            value = records.records_of(text, reader.suffix, document.sheets, layout, reader.remarks)
            if isinstance(file, Member):
                text.origin.pasted = str(
                    text
                )  # To read each member again would go over the archive each time.
        elif json_records.hides_letters(text):
            reader.remarks.append(
                "Letters are written as \\u escapes, which no search finds; format='records' decodes them"
            )
        if isinstance(self._selection, PastContents):
            self._selection.detach(text, as_records)
        if not text and not self._report.among_many:
            reader.remarks.append("The file is empty")
        ledger.record_load(text, reader.remarks, asdict(layout) if as_records else None)
        self._report.add(name, reader.remarks, document.encoding)
        return value


def _explained(error: Exception, where: str) -> Exception:
    if isinstance(error, MemoryError):
        error = memory.too_large("It")
    cause = f": it is {error}" if isinstance(error, Unreadable) else f". {error}"
    return (OverLimit if isinstance(error, OverLimit) else BadInput)(f"Cannot load {where}{cause}")


def _check(path: object, format: str, layout: Layout) -> None:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise BadInput("load takes one path: a file, a folder ('.' for the whole root) or a glob.")
    if format not in _FORMATS:
        raise BadInput(
            f"format is 'text', 'records' or 'source', not {format!r}. The file's type is read from its name."
        )
    if format != "records" and layout != Layout():
        raise BadInput(
            "`at`, `header`, `separator`, `quotes`, `keep_broken`, `timezone` and `year` need format='records'."
        )
    if layout.at is not None and not isinstance(layout.at, str):
        raise BadInput("`at` is text: keys joined by dots, such as 'data.items', or a sheet's name.")
    if layout.header is not None and (type(layout.header) is not int or layout.header < 0):
        raise BadInput("`header` is the number of the line with the column names, from 1, or 0 for none.")
    separator = layout.separator
    if separator is not None and (
        not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'
    ):
        raise BadInput(f"`separator` is one character, such as ';' or a tab, not {separator!r}.")
