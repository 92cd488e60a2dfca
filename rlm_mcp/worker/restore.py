"""Bring a snapshot back. What cannot come back is named, and takes nothing else with it."""

import ast
import contextlib
import io
import pickle
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from typing import Any, ClassVar, NoReturn

from rlm_mcp.clipping import brief
from rlm_mcp.worker.link import stored
from rlm_mcp.worker.namespace import remember_source, variables
from rlm_mcp.worker.snapshot import can_be_saved, read_texts
from rlm_mcp.worker.state import state


def restore(text_files: list[str]) -> dict[str, str]:
    """Returns the variables that are missing, each with the reason."""
    texts: dict[tuple[str, int], str] = {}
    for name in text_files:
        with stored(name) as file:
            texts.update(read_texts(file))

    def stored_object(key: Any) -> Any:
        return variables if key == "namespace" else texts[key]

    with stored("state") as file:
        header = pickle.load(file)
        start = file.tell()
        if header["magic"] == MAGIC_NUMBER:
            try:
                _read_variables(pickle.Unpickler, file, header["names"], stored_object)
                return {}
            except MemoryError:
                raise
            except Exception:
                file.seek(start)
        salvager = _read_variables(_Salvager, file, header["names"], stored_object)
    return dict.fromkeys(_drop_the_lost(header["names"]), brief("; ".join(dict.fromkeys(salvager.causes))))


def _read_variables(base: Any, file: io.BufferedReader, names: list[str], find: Callable[[Any], Any]) -> Any:
    reader = type("Reader", (base,), {"persistent_load": staticmethod(find)})(file)
    state.cells = reader.load()
    vars(state).update(reader.load())
    for filename, source in state.cells.items():
        remember_source(filename, source)
    for name in names:
        variables[name] = reader.load()
    return reader


class _Lost:
    """Stands where an object could not be made. It cannot be pickled, which is how its holders are found."""

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("lost")

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass

    def append(self, item: object) -> None:
        pass


def _tolerant(opcode: bytes, operands: int) -> Callable[[Any], None]:
    """The opcode's step, but where it fails or meets a _Lost, the result is a _Lost."""
    step = pickle._Unpickler.dispatch[opcode[0]]

    def load(self: Any) -> None:
        taken, depth = self.stack[-operands:], len(self.stack) - operands
        arguments = [*taken, *(taken[1] if isinstance(taken[1], tuple) else ())]
        if not any(isinstance(argument, _Lost) for argument in arguments):
            try:
                return step(self)
            except Exception as error:
                self.causes.append(f"{type(error).__name__}: {error}")
        if opcode == pickle.BUILD and not isinstance(taken[0], _Lost):
            # The half-built object is in the memo, where another variable may refer to it.
            self.memo.update({index: _Lost() for index, held in self.memo.items() if held is taken[0]})
        self.stack[depth:] = [_Lost()]
        return None

    return load


class _Salvager(pickle._Unpickler):
    """The slow, pure-Python reader, for when a library is gone or Python itself has changed."""

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        **{
            opcode[0]: _tolerant(opcode, operands)
            for opcode, operands in (
                (pickle.STACK_GLOBAL, 2), (pickle.REDUCE, 2), (pickle.BUILD, 2), (pickle.NEWOBJ, 2),
                (pickle.NEWOBJ_EX, 3),
            )
        },
    }  # fmt: skip

    def __init__(self, file: io.BufferedReader) -> None:
        super().__init__(file)
        self.causes: list[str] = []

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_class_setstate":
            return found
        return lambda kind, saved: found(kind, (_mended(kind.__name__, saved[0]), saved[1]))


def _mended(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Methods that dataclass and namedtuple generate have no source. They come from a twin of the class."""
    lost = [key for key, value in attributes.items() if isinstance(value, _Lost)]
    if not lost or (twin := _defined_again(name)) is None:
        return attributes
    generated = [key for key in vars(twin) if key in lost or key.startswith("__dataclass_")]
    kept = {key: value for key, value in attributes.items() if key not in lost or not key.startswith("__")}
    return kept | {key: vars(twin)[key] for key in generated}


def _defined_again(name: str) -> Any:
    """Run the last top-level definition of `name`, leaving the namespace as it was."""
    for filename, source in reversed(state.cells.items()):
        with contextlib.suppress(Exception):
            for statement in reversed(ast.parse(source).body):
                if _defines(statement, name):
                    made: dict[str, Any] = {}
                    exec(compile(ast.Module([statement], []), filename, "exec"), variables, made)
                    return made[name]
    return None


def _defines(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.ClassDef(name=defined) | ast.FunctionDef(name=defined):
            return defined == name
        case ast.Assign(targets=[ast.Name(id=defined)], value=ast.Call(func=maker)):
            return defined == name and ast.unparse(maker).lower().endswith("namedtuple")
    return False


def _drop_the_lost(names: list[str]) -> list[str]:
    missing = []
    for name in [name for name in names if not can_be_saved(variables[name])]:
        was_definition = callable(value := variables.pop(name)) or isinstance(value, _Lost)
        if was_definition and (definition := _defined_again(name)) is not None:
            variables[name] = definition
        else:
            missing.append(name)
    return missing
