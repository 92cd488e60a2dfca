"""A snapshot of the namespace: one pickler for all variables, so that two names for one object stay one.

The state file is a run of pickles that share a memo: a header, the session's State, then a name and a value
for each variable. Loaded and large texts go to files of their own, named by what they hold, and are sent
only if the server lacks them.
"""

import functools
import hashlib
import io
import marshal
import os
import pickle
import re
import sqlite3
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import MAGIC_NUMBER
from typing import Any

import cloudpickle

from rlm_mcp.worker.link import Link, Upload
from rlm_mcp.worker.namespace import own_variables, variables
from rlm_mcp.worker.state import public, state
from rlm_mcp.worker.texts import Text

PROTOCOL = 5
_LARGE_CHARACTERS = 2**16
_PIECE_CHARACTERS = 2**20


@dataclass
class _Stored:
    """The characters of a Text, without its attributes."""

    text: Text


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any) -> None:
        super().__init__(file, PROTOCOL)
        # Restored functions must see the live namespace, not a copy of it.
        self.globals_ref[id(variables)] = variables
        self.texts: dict[str, dict[int, str]] = defaultdict(dict)
        self._digests: dict[int, tuple[str, str]] = {}

    def persistent_id(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is str:
            return self._keep(thing, (self._digest(thing), 0)) if len(thing) > _LARGE_CHARACTERS else None
        if kind is _Stored:
            return self._keep(thing.text, thing.text.key)
        return "namespace" if thing is variables else None

    def reducer_override(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is Text:
            return Text, (_Stored(thing), thing.origin, thing.start, thing.start_line, thing.key)
        if kind is types.CodeType:
            place = (thing.co_filename, thing.co_qualname, thing.co_firstlineno, _ordinal(thing))
            return _code, (MAGIC_NUMBER, marshal.dumps(thing), place)
        if kind is functools._lru_cache_wrapper and thing.__module__ == "__main__":
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if kind is sqlite3.Connection:
            empty = not thing.execute("pragma page_count").fetchone()[0]
            return (
                _database,
                (b"" if empty else thing.serialize(),),
                (None, {"row_factory": thing.row_factory}),
            )
        if kind is io.TextIOWrapper:
            # cloudpickle would read the file, and move the offset that the live worker shares.
            raise pickle.PicklingError("an open file")
        reduced = super().reducer_override(thing)
        if kind is types.FunctionType and thing.__globals__ is variables and reduced is not NotImplemented:
            # Globals are saved as variables. One that cannot be must not take its users with it.
            reduced[2][1]["__globals__"] = {}
        return reduced

    def _keep(self, text: str, key: tuple[str, int]) -> tuple[str, int]:
        self.texts[key[0]][key[1]] = text
        return key

    def _digest(self, text: str) -> str:
        if id(text) not in self._digests:
            digest = hashlib.sha256()
            for piece in _pieces(text):
                digest.update(piece.encode(errors="surrogatepass"))
            self._digests[id(text)] = (digest.hexdigest(), text)
        return self._digests[id(text)][0]


@public
def _code(magic: bytes, bytecode: bytes, place: tuple[str, str, int, int]) -> Any:
    """Bytecode does not outlive a Python upgrade. Then a cell's code is compiled again from its source."""
    if magic == MAGIC_NUMBER:
        return marshal.loads(bytecode)
    return _namesakes(*place[:3])[place[3]]


@public
def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@public
def _database(image: bytes) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:")
    if image:
        connection.deserialize(image)
    return connection


def _namesakes(filename: str, qualname: str, line: int) -> list[types.CodeType]:
    return [
        code for code in _all_code(filename) if (code.co_qualname, code.co_firstlineno) == (qualname, line)
    ]


def _ordinal(code: types.CodeType) -> int:
    """Tells apart lambdas on one line."""
    if code.co_name != "<lambda>" or code.co_filename not in state.cells:
        return 0
    places = [
        list(c.co_positions()) for c in _namesakes(code.co_filename, code.co_qualname, code.co_firstlineno)
    ]
    return places.index(mine) if (mine := list(code.co_positions())) in places else len(places)


@functools.cache
def _all_code(filename: str) -> list[types.CodeType]:
    found = [compile(state.cells[filename], filename, "exec")]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return found


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE_CHARACTERS] for start in range(0, len(text) or 1, _PIECE_CHARACTERS))


class _Nowhere:
    def write(self, data: bytes) -> None:
        pass


def can_be_saved(value: object) -> bool:
    try:
        _Pickler(_Nowhere()).dump(value)
    except Exception:
        return False
    return True


def save(save_id: int, stored: set[str]) -> None:
    with Link("snapshot", save=save_id, pid=os.getpid()) as link:
        try:
            link.send(_send_parts(link, stored))
        except Exception as error:
            link.send({"error": f"{type(error).__name__}: {error}"})
        link.receive()


def _send_parts(link: Link, stored: set[str]) -> dict[str, Any]:
    values = own_variables()
    unsaved: dict[str, Any] = {}
    try:
        texts = _send_state(link, values)
    except Exception:
        unsaved = {name: value for name, value in values.items() if not can_be_saved(value)}
        texts = _send_state(link, {name: value for name, value in values.items() if name not in unsaved})
    names = []
    for group, members in texts.items():
        names.append(name := hashlib.sha256(repr((group, sorted(members))).encode()).hexdigest()[:32])
        if name not in stored:
            link.send({"part": name})
            upload = Upload(link)
            with io.BufferedWriter(upload, _PIECE_CHARACTERS) as file:
                for number, text in members.items():
                    for piece in _pieces(text):
                        pickle.dump(((group, number), piece), file, PROTOCOL)
            upload.finish()
    return {
        "texts": names,
        "variables": [name for name in values if name not in unsaved],
        "unsaved": {name: type(value).__name__ for name, value in unsaved.items()},
        "whole": all(
            isinstance(v, re.Match) or getattr(v, "closed", False) is True for v in unsaved.values()
        ),
    }


def _send_state(link: Link, values: dict[str, Any]) -> dict[str, dict[int, str]]:
    link.send({"part": "state"})
    upload = Upload(link)
    try:
        with io.BufferedWriter(upload, _PIECE_CHARACTERS) as file:
            pickle.dump({"magic": MAGIC_NUMBER, "python": sys.version, "names": list(values)}, file, PROTOCOL)
            pickler = _Pickler(file)
            # Cells come first: restoring code may need their source.
            for value in (state.cells, vars(state), *values.values()):
                pickler.dump(value)
    finally:
        upload.finish()
    return pickler.texts


def read_texts(file: io.BufferedReader) -> Iterator[tuple[tuple[str, int], str]]:
    key, pieces = None, []
    while file.peek(1):
        next_key, piece = pickle.load(file)
        if key and next_key != key:
            yield key, "".join(pieces)
            pieces = []
        key = next_key
        pieces.append(piece)
    if key:
        yield key, "".join(pieces)
