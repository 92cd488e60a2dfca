"""The names of the files that git tracks, read from its index with no program run.

The layout is that of gitformat-index(5). Only names are wanted, and importing a git library would take
longer than loading most repositories does.
"""

import functools
import os
import posixpath
from pathlib import Path

_MOST_BYTES = 2**27
"""For an index, and again for the names that it expands to. That is about a million files."""
_HEADER_BYTES = 12
_STAT_BYTES = 40
_HASH_SIZES = (20, 32)
_HAS_MORE_FLAGS = 0x4000
_NAME_LENGTH = 0xFFF


def tracked_in(repository: str) -> frozenset[str]:
    """The tracked files and the folders above them, relative to the folder that holds `.git`.

    Raises OSError or ValueError if the index cannot be read.
    """
    index = git_folder(Path(repository)) / "index"
    if not index.exists():
        return frozenset()
    status = index.stat()
    return _tracked(index, (status.st_ino, status.st_size, status.st_mtime_ns))


def git_folder(repository: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that says where it is."""
    marker = repository / ".git"
    if marker.is_dir():
        return marker
    return repository / os.fsdecode(read(marker).removeprefix(b"gitdir:").strip())


def read(file: Path) -> bytes:
    if not file.is_file() or file.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{file} is not a file of a usual size")
    return file.read_bytes()


@functools.lru_cache(maxsize=4)
def _tracked(index: Path, version: tuple[int, ...]) -> frozenset[str]:
    """`version` only keys the cache."""
    names, shared = _parse(read(index))
    if shared:
        names += _parse(read(index.with_name(f"sharedindex.{shared}")))[0]
    paths = set(map(os.fsdecode, names))
    folders = set(paths)
    room = _MOST_BYTES
    while folders:
        folders = set(map(posixpath.dirname, folders)) - paths
        paths |= folders
        room -= sum(map(len, folders))
        if room < 0:
            raise ValueError("folders nested past any use")
    return frozenset(paths)


def _parse(data: bytes) -> tuple[list[bytes], str]:
    """The names, and for a split index the hash of its shared part."""
    version = int.from_bytes(data[4:8])
    if not data.startswith(b"DIRC") or version not in (2, 3, 4):
        raise ValueError("not a git index")
    # An index does not say whether its hashes are SHA-1 or SHA-256. Its parts add up for only one.
    for hash_size in _HASH_SIZES:
        try:
            names, end = _entries(data, version, hash_size)
        except (ValueError, IndexError):
            continue
        extensions = {}
        while end < len(data) - hash_size:
            extensions[data[end : end + 4]] = end + 8
            end += 8 + int.from_bytes(data[end + 4 : end + 8])
        if end == len(data) - hash_size:
            shared = data[extensions[b"link"] :][:hash_size] if b"link" in extensions else b""
            return names, shared.hex() if any(shared) else ""
    raise ValueError("a damaged git index")


def _entries(data: bytes, version: int, hash_size: int) -> tuple[list[bytes], int]:
    """Each entry's name, and the offset at which the entries end."""
    names = []
    name = b""
    start = _HEADER_BYTES
    room = _MOST_BYTES
    for _ in range(int.from_bytes(data[8:12])):
        flags_at = start + _STAT_BYTES + hash_size
        flags = data[flags_at] << 8 | data[flags_at + 1]
        name_at = flags_at + (4 if flags & _HAS_MORE_FLAGS else 2)
        if version == 4:
            name, start = _after_prefix(data, name_at, name)
        else:
            end = data.index(0, name_at)
            name = data[name_at:end]
            start += (end - start + 8) // 8 * 8
        room -= len(name)
        if len(name) != flags & _NAME_LENGTH or room < 0:
            raise ValueError("the entries do not add up")
        names.append(name)
    return names, start


def _after_prefix(data: bytes, at: int, previous: bytes) -> tuple[bytes, int]:
    """Version 4 says how many bytes to drop from the name before, in one byte or two, and what to add."""
    dropped = data[at]
    if dropped & 0x80:
        at += 1
        dropped = ((dropped & 0x7F) + 1) << 7 | data[at]
    end = data.index(0, at + 1)
    return previous[: len(previous) - dropped] + data[at + 1 : end], end + 1
