"""A loaded text against its file as it is now."""

import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import BinaryIO, NamedTuple

from rlm_mcp.errors import RlmError
from rlm_mcp.formatting import count
from rlm_mcp.helpers.core.files import Selection, bytes_of, descriptor_for, selected_signatures, signatures_of
from rlm_mcp.helpers.core.texts import Source, Text
from rlm_mcp.helpers.evidence.additions import added_beside
from rlm_mcp.helpers.evidence.ledger import checksum_of, is_tracked, ledger
from rlm_mcp.helpers.formats.contents import Contents
from rlm_mcp.helpers.formats.document import Document, Layout
from rlm_mcp.helpers.formats.names import suffixes_of
from rlm_mcp.helpers.formats.reader import Reader
from rlm_mcp.helpers.formats.registry import format_for
from rlm_mcp.helpers.formats.report import some
from rlm_mcp.protocol.files import RECHECK
from rlm_mcp.protocol.signatures import GONE as GONE
from rlm_mcp.protocol.signatures import Signature

_MOST_NAMED = 5
_CHECKSUMMED_LENGTH = 2**22
"""Files that people edit are smaller. For a large log, a checksum would double the time to load it."""

running_cell = 0
"""How many cells came before this step."""


class FileNow(NamedTuple):
    """A file as it has just been read, and its name within its root."""

    name: str
    document: Document


def signature_of(file: str | int) -> Signature:
    """Of a path as it is now, or of a Selection's open file as it was when the server opened it."""
    return selected_signatures[file] if isinstance(file, int) else signatures_of([file])[0]


def remember_file(
    source: Source, selection: Selection, signature: Signature, encoding: str | None, keeps_markup: bool
) -> None:
    """Note which file `source` is read from, and how, so that it can be read again in the same way."""
    source.file = selection.real_paths[source.path]
    source.signature = signature
    source.outdated = False
    source.forced_encoding = encoding
    source.keeps_markup = keeps_markup
    if source.text is None:
        ledger.files.setdefault(source.file, source)  # A few streamed lines do not show what has changed.
        return
    _remember_reading(source)
    if source.length <= _CHECKSUMMED_LENGTH:
        source.loaded_checksum = checksum_of(source.text)
    listing = selection.listing
    if listing["folders"]:
        listing["loaded"] += 1
        others = (
            old for old in source.listings if (old["cwd"], old["path"]) != (listing["cwd"], listing["path"])
        )
        source.listings = (*others, listing)


def open_for_cell(path: str) -> int:
    """A descriptor for a file that a cell opens itself."""
    descriptor, opened = descriptor_for(path)
    file, signature = opened["file"], tuple(opened["signature"])
    if file not in ledger.files or not _is_as_seen(ledger.files[file], signature):
        source = Source(file, length=-1, file=file, signature=signature)
        if signature[0] <= _CHECKSUMMED_LENGTH:
            source.byte_checksum = zlib.crc32(os.pread(descriptor, signature[0], 0))
        _remember_reading(source)
    return descriptor


def remember_write(file: str, signature: Signature, checksum: int, is_export: bool) -> None:
    source = Source(file, length=-1, file=file, signature=signature, byte_checksum=checksum)
    source.is_written = True
    source.is_export = is_export
    earlier = ledger.files.get(file, source)
    source.change_seen_in = earlier.change_seen_in
    if earlier is not source and not is_export:
        # An edit is written only if it differs, so the file need not be read to tell.
        earlier.signature, earlier.outdated = signature, True
    ledger.files[file] = source


def _remember_reading(source: Source) -> None:
    earlier = ledger.files.get(source.file, source)
    is_unchanged = _is_as_seen(earlier, source.signature)
    source.change_seen_in = earlier.change_seen_in if is_unchanged else running_cell
    source.is_export = is_unchanged and earlier.is_export
    ledger.files[source.file] = source


def _is_as_seen(seen: Source, signature: Signature) -> bool:
    return seen.signature == signature and not seen.outdated


def detached(text: str, path: str, page_starts: Iterable[int] = ()) -> Text:
    """`text` as the whole of `path`, without becoming one of the session's sources."""
    return Text(text, Source(path, length=len(text), page_starts=list(page_starts)))


def is_page(path: str) -> bool:
    """Whether it has two texts: its markup, and what that shows."""
    return format_for(suffixes_of(path)[0]).render is not None


class _Rechecked(Contents):
    """The report does not list these among the files that a step's code read."""

    operation = RECHECK


def read_now(source: Source) -> FileNow | None:
    """The file of `source` as it is now, if it can be read. Looking does not make it one of the task's sources."""
    try:
        selection = _Rechecked(source.file or source.path)
        if selection.kind != "file":
            return None
        found = [_read(name, file, selection, source) for name, file in selection]
    except (RlmError, OSError, MemoryError):
        return None
    return found[0] if found and selection.kind == "file" else None


def _read(name: str, file: BinaryIO, selection: Selection, source: Source) -> FileNow:
    reader = Reader(name, file, source.forced_encoding, selection, keep_markup=source.keeps_markup)
    return FileNow(name, reader.whole())


def is_outdated(source: Source) -> bool:
    """Whether the file no longer says what `source` does. A file that was only touched is read once to tell."""
    return bool(outdated_among([source]))


def outdated_among(sources: Iterable[Source]) -> list[Source]:
    """For many at once, as from a container or another node each look is a request."""
    on_disk = [source for source in sources if source.file]
    for source, signature in zip(on_disk, signatures_of([source.file for source in on_disk]), strict=True):
        if signature != source.signature:
            source.outdated = not _says_the_same(source, signature)
            source.signature = signature
    return [source for source in on_disk if source.outdated]


def _says_the_same(source: Source, signature: Signature) -> bool:
    if source.byte_checksum is not None:
        [data] = bytes_of([source.file]) if signature[0] == source.signature[0] else [None]
        return data is not None and zlib.crc32(data) == source.byte_checksum
    checksum = source.loaded_checksum if source.checksum is None else source.checksum
    if not source.stamp.startswith(f"{signature[0]}:") or (source.text is None and checksum is None):
        return False
    now = read_now(source)
    if now is None:
        return False
    if source.text is not None:
        return now.document.text == source.text
    return checksum_of(now.document.text) == checksum


def text_of(source: Source) -> Text | None:
    """The whole text as it was loaded: from memory, or else from its file, which may have grown as a log does."""
    if source.text is not None:
        return source.text
    if source.pasted is not None:
        return Text(source.pasted, source)
    now = read_now(source) if source.file else None
    if now is None:
        return None
    text = now.document.text[: source.length]
    is_the_same = not is_outdated(source) if source.checksum is None else checksum_of(text) == source.checksum
    return Text(text, source) if is_the_same and len(text) == source.length else None


def doubts_about(sources: Sequence[Source]) -> list[str]:
    """What a receipt says where the disk no longer holds what a task's sources do."""
    newest = [source for source in sources if source is ledger.sources.get(source.path, [None])[-1]]
    # Without its text or its checksum, nothing in the session rests on a source any more.
    in_use = [source for source in newest if source.text is not None or source.checksum is not None]
    doubts = []
    if paths := [source.path for source in outdated_among(in_use)]:
        doubts.append(
            "Changed or gone on disk since the last load, while the session holds the old text: "
            f"{some(paths, _MOST_NAMED)}."
        )
    for path, names in added_beside(sources).items():
        doubts.append(f"Added to {path!r} since it was loaded, and not read: {some(names, _MOST_NAMED)}.")
    return doubts


def warning_about(used: Sequence[Source]) -> str:
    """What a step's reply says where it used text that its file no longer holds, or a folder that has grown."""
    outdated = sorted(filter(is_tracked, outdated_among(used)), key=lambda source: source.path)
    gone = [source for source in outdated if source.signature == GONE]
    changed = [source for source in outdated if source.signature != GONE]
    lines = []
    if changed:
        lines.append(
            f"{_named(changed)} changed on disk after being loaded, and this step used the old text. "
            f"{_how_to_reload(changed[0])}"
        )
    if gone:
        lines.append(f"{_named(gone)} is gone from the disk, and this step used the text as it was loaded.")
    for path, names in added_beside(used).items():
        lines.append(
            f"{count(len(names), 'file')} ({some(names, _MOST_NAMED)}) came to {path!r} after it was loaded, and "
            f"this step did not see {'it' if len(names) == 1 else 'them'}. Repeat that load, and assign the "
            "result to the same variable."
        )
    return "\n".join(lines)


def _named(sources: list[Source]) -> str:
    paths = list(dict.fromkeys(source.path for source in sources))
    return (
        paths[0] if len(paths) == 1 else f"Each of {count(len(paths), 'file')} ({some(paths, _MOST_NAMED)})"
    )


def _how_to_reload(source: Source) -> str:
    if not is_outdated(ledger.sources[source.path][-1]):
        return "It has been loaded again since: use that variable, and make chunks and hits from it anew."
    arguments = [repr(source.path)]
    if source.record_bounds:
        arguments.append("'records'")
    elif source.keeps_markup and is_page(source.path):
        arguments.append("'source'")
    options = {**(source.layout or {} if source.record_bounds else {}), "encoding": source.forced_encoding}
    defaults = {**asdict(Layout()), "among_files": options.get("among_files")}
    arguments += (f"{name}={value!r}" for name, value in options.items() if value != defaults.get(name))
    return (
        f"Reload with load({', '.join(arguments)}), or repeat the load of its folder, and assign the result to "
        "the same variable; then make chunks and hits from it anew."
    )
