"""Cut a stream of bytes into blocks for the server, and join them again."""

import hashlib
import io
from collections.abc import Collection, Iterable
from typing import Any

from rlm_mcp.protocol.link import Link, Upload, stored
from rlm_mcp.protocol.snapshots import Part

Blocks = list[str | bytes]
"""A stream, as the names of its blocks. One that is too short for a file stands there itself."""

_INLINE_BYTES = 256
_SMALL_BLOCK_BYTES = 2**17
_LARGEST_BLOCK_BYTES = 2**22


class Damaged(Exception):
    """A stored part is missing, or is not as it was written."""


class _UploadFailed(BaseException):
    """Half a part is on the link, so this must end the save, and not just the entry."""


class Outbox:
    """Sends the server each part that it lacks."""

    def __init__(self, link: Link, already_stored: Iterable[str]) -> None:
        self._link = link
        self._stored = set(already_stored)

    def send(self, name: str, pieces: Iterable[bytes | bytearray]) -> None:
        if name in self._stored:
            return
        try:
            self._link.send(Part(part=name))
            upload = Upload(self._link)
            for piece in pieces:
                upload.write(piece)
            upload.finish()
        except Exception as error:
            raise _UploadFailed from error
        self._stored.add(name)

    def send_block(self, block: bytes | bytearray) -> str:
        name = f"{hashlib.sha256(block).hexdigest()[:32]}.state"
        self.send(name, [block])
        return name


class BlockWriter:
    """A file to pickle into. With no outbox, it keeps nothing."""

    def __init__(self, outbox: Outbox | None) -> None:
        self._outbox = outbox
        self._blocks: Blocks = []
        self._pending = bytearray()

    def write(self, data: Any) -> None:
        view = memoryview(data.raw() if hasattr(data, "raw") else data).cast("B")
        # An array gets blocks of its own, which stay the same when what comes before it grows.
        stands_alone = len(view) >= 2 * _SMALL_BLOCK_BYTES
        if stands_alone:
            self._cut()
        for start in range(0, len(view), _LARGEST_BLOCK_BYTES):
            self._pending += view[start : start + _LARGEST_BLOCK_BYTES]
            if stands_alone or len(self._pending) >= _LARGEST_BLOCK_BYTES:
                self._cut()

    def end_segment(self) -> None:
        """Blocks end where segments do, so that a change in one segment leaves the other blocks alone."""
        if len(self._pending) >= _SMALL_BLOCK_BYTES:
            self._cut()

    def finish(self) -> Blocks:
        self._cut()
        return self._blocks

    def _cut(self) -> None:
        if self._outbox and len(self._pending) > _INLINE_BYTES:
            self._blocks.append(self._outbox.send_block(self._pending))
        elif self._outbox and self._pending:
            self._blocks.append(bytes(self._pending))
        self._pending = bytearray()


def names_in(blocks: Blocks) -> list[str]:
    return [block for block in blocks if isinstance(block, str)]


def open_part(name: str, sound: Collection[str]) -> io.BufferedReader:
    """`sound` are the parts whose checksums the server has found right."""
    if name not in sound:
        raise Damaged(f"the stored file {name} is damaged or missing")
    return stored(name)


def open_blocks(blocks: Blocks, sound: Collection[str]) -> io.BufferedReader:
    return io.BufferedReader(_JoinedBlocks(blocks, sound))


class _JoinedBlocks(io.RawIOBase):
    def __init__(self, blocks: Blocks, sound: Collection[str]) -> None:
        self._blocks = iter(blocks)
        self._sound = sound
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (length := self._current.readinto(buffer)):
            block = next(self._blocks, None)
            if block is None:
                return 0
            if isinstance(block, str):
                with open_part(block, self._sound) as file:
                    block = file.read()
            self._current = io.BytesIO(block)
        return length
