"""Read a snapshot that will not load as it is: a library is gone, Python has changed, or an object is awkward."""

import ast
import contextlib
import io
import pickle
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from rlm_mcp.clipping import brief
from rlm_mcp.worker.namespace import variables
from rlm_mcp.worker.pickling import can_be_saved
from rlm_mcp.worker.state import state

Step = Callable[[Any], None]

_STEPS: dict[int, Step] = pickle._Unpickler.dispatch


class _Lost:
    """Stands where an object could not be made. It cannot be pickled, which is how its holders are found."""

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("lost")


def _making(opcode: bytes, operands: int) -> tuple[int, Step]:
    """Where making an object fails, or needs a _Lost, the result is a _Lost."""

    def load(self: Any) -> None:
        taken, depth = self.stack[-operands:], len(self.stack) - operands
        arguments = [*taken, *(taken[1] if isinstance(taken[1], tuple) else ())]
        if not any(isinstance(argument, _Lost) for argument in arguments) and self.attempt(
            _STEPS[opcode[0]], self
        ):
            return
        if opcode == pickle.BUILD:
            self.spoiled.append(taken[0])
        self.stack[depth:] = [_Lost()]

    return opcode[0], load


def _filling(opcode: bytes, operands: int | None, fill: Callable[[Any, list[Any]], None]) -> tuple[int, Step]:
    """An item's hash, or a container's own method, may need something that is read later. Then filling waits."""

    def load(self: Any) -> None:
        items = [self.stack.pop() for _ in range(operands)][::-1] if operands else self.pop_mark()
        container = self.stack[-1]
        try:
            if id(container) in self.waiting:
                raise LookupError("earlier items go first")
            fill(container, items)
        except Exception:
            self.waiting.setdefault(id(container), (container, fill, []))[2].extend(items)

    return opcode[0], load


def _set_items(container: Any, items: list[Any]) -> None:
    for key, value in zip(items[::2], items[1::2], strict=True):
        container[key] = value


def _extend(container: Any, items: list[Any]) -> None:
    container.extend(items)


def _frozen_set(self: Any) -> None:
    items = self.pop_mark()
    if not self.attempt(lambda: self.append(frozenset(items))):
        self.append(_Lost())


class Salvager(pickle._Unpickler):
    """The slow, pure-Python reader, whose steps can be made to go on after a failure."""

    dispatch: ClassVar[dict[int, Step]] = _STEPS | dict(
        [
            _making(pickle.STACK_GLOBAL, 2), _making(pickle.REDUCE, 2), _making(pickle.BUILD, 2),
            _making(pickle.NEWOBJ, 2), _making(pickle.NEWOBJ_EX, 3),
            _filling(pickle.SETITEM, 2, _set_items), _filling(pickle.SETITEMS, None, _set_items),
            _filling(pickle.APPEND, 1, _extend), _filling(pickle.APPENDS, None, _extend),
            _filling(pickle.ADDITEMS, None, lambda container, items: container.update(items)),
            (pickle.FROZENSET[0], _frozen_set),
        ]
    )  # fmt: skip

    def __init__(self, file: io.BufferedReader) -> None:
        super().__init__(file)
        self.spoiled: list[object] = []
        """Made in part. Whatever holds one is dropped."""
        self.waiting: dict[int, tuple[object, Callable[[Any, list[Any]], None], list[Any]]] = {}
        self._causes: dict[str, None] = {}

    def attempt(self, work: Callable[..., object], *arguments: object) -> bool:
        try:
            work(*arguments)
        except MemoryError:
            raise
        except Exception as error:
            self._causes[f"{type(error).__name__}: {error}"] = None
            return False
        return True

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_class_setstate":
            return found
        return lambda kind, saved: found(kind, (_mended(kind.__name__, saved[0]), saved[1]))

    def read_variables(self, names: list[str]) -> dict[str, str]:
        """Returns those that are missing, with the causes."""
        variables.update(dict.fromkeys(names, _Lost()))
        self.attempt(lambda: variables.update((name, self.load()) for name in names))
        for container, fill, items in self.waiting.values():
            if isinstance(container, _Lost) or not self.attempt(fill, container, items):
                self.spoiled.append(container)
        spoiled, missing = set(map(id, self.spoiled)), []
        for name in [name for name in names if not can_be_saved(variables[name], spoiled)]:
            was_definition = callable(value := variables.pop(name)) or isinstance(value, _Lost)
            if was_definition and (definition := _defined_again(name)) is not None:
                variables[name] = definition
            else:
                missing.append(name)
        return dict.fromkeys(missing, brief("; ".join(self._causes)))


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
