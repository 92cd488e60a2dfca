"""Attributes that cells have set on modules and their classes, and items put into modules' tables.

A module is noted as it is when a cell first imports it. A snapshot holds how it has come to differ.
"""

import builtins
import contextlib
import functools
import importlib
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from rlm_mcp.worker.namespace import USER_HELPERS_PREFIX, variables
from rlm_mcp.worker.state import state

_CHANGED_BY_THE_WORKER = {
    # Python 3.14 makes new flags when the limit on digits is set, as it is on each resume.
    "sys": {
        "stdin",
        "stdout",
        "stderr",
        "modules",
        "meta_path",
        "path_hooks",
        "path_importer_cache",
        "flags",
    },
    "warnings": {"filters", "onceregistry"},
    "linecache": {"cache"},
}
_KEPT_AS_SETTINGS = (("os", "environ"), ("random", "_inst"), ("numpy.random.mtrand", "_rand"))
_IMMUTABLE_TYPE = 1 << 8
_ABSENT = object()


@dataclass
class _Baseline:
    """A module as it was imported."""

    module: ModuleType
    attributes: dict[str, Any]
    classes: dict[str, dict[str, Any]]
    tables: dict[str, Any]
    """Copies of its dicts, lists and sets."""


_baselines: dict[str, _Baseline] = {}
_noted: set[int] = set()
"""The ids of the classes and tables in `_baselines`. Several modules may name one."""


def start_watching() -> None:
    builtins.__import__ = _watching(builtins.__import__)
    importlib.import_module = _watching(importlib.import_module)
    for name, module in list(sys.modules.items()):
        if name in ("builtins", "os", "sys", "rlm") or name.startswith(USER_HELPERS_PREFIX):
            watch(module)


def watch(module: Any, with_submodules: bool = True) -> None:
    if not isinstance(module, ModuleType):
        return
    name = getattr(module, "__name__", "")
    if name in _baselines or name == "__main__" or sys.modules.get(name) is not module:
        return
    ignored = _CHANGED_BY_THE_WORKER.get(name, ())
    baseline = _Baseline(module, dict(vars(module)), {}, {})
    _baselines[name] = baseline
    for key, value in baseline.attributes.items():
        kind = type(value)
        if id(value) in _noted or key in ignored or key.startswith("__"):
            continue
        if issubclass(kind, type) and not value.__flags__ & _IMMUTABLE_TYPE:
            baseline.classes[key] = dict(vars(value))
            _noted.add(id(value))
        elif issubclass(kind, dict) or kind in (list, set):
            baseline.tables[key] = _copy_of(value)
            _noted.add(id(value))
        elif kind is ModuleType and with_submodules and _is_submodule(name, key, value):
            watch(value, with_submodules=False)


def watched() -> list[str]:
    return list(_baselines)


def import_again(names: Iterable[str]) -> None:
    """A module that is gone is no loss in itself. The variables that need it are named."""
    for name in names:
        with contextlib.suppress(Exception):
            watch(importlib.import_module(name))


def kept_by_name() -> Iterator[tuple[tuple[str, str], object]]:
    """Objects of modules that a variable must still share with the module afterwards, as `from os import environ` does."""
    for module, key in _KEPT_AS_SETTINGS:
        if hasattr(sys.modules.get(module), key):
            yield (module, key), getattr(sys.modules[module], key)
    for name, baseline in _baselines.items():
        for key, value in baseline.attributes.items():
            if key in baseline.tables:
                if not key.startswith("_"):
                    yield (name, key), value
            elif callable(value) and _cannot_be_imported(value, vars(baseline.module).get(key)):
                yield (name, key), value


def as_imported(module: str, key: str) -> Any:
    """What the module had under that name, before any patch."""
    if module in _baselines and key in _baselines[module].attributes:
        return _baselines[module].attributes[key]
    return getattr(importlib.import_module(module), key)


def found() -> dict[str, tuple[Any, ...]]:
    """Each difference from the baselines, by its dotted name."""
    differences = {}
    for module, baseline in list(_baselines.items()):
        for path, change in _differences(module, baseline):
            # Libraries change private names themselves, as caches.
            private = [name for name in path if name.startswith("_")]
            if module.startswith(USER_HELPERS_PREFIX) and not path[-1].startswith("__"):
                private = []
            if all(map(_is_in_a_cell, private)):
                differences[".".join([module, *path])] = change
    return differences


def _differences(module: str, baseline: _Baseline) -> Iterator[tuple[list[str], tuple[Any, ...]]]:
    ignored = _CHANGED_BY_THE_WORKER.get(module, ())
    for key, value in _changed(baseline.attributes, vars(baseline.module)).items():
        if key not in ignored and not _is_submodule(module, key, value):
            yield [key], _attribute_change(module, "", key, value)
    for name, attributes in baseline.classes.items():
        for key, value in _changed(attributes, vars(baseline.attributes[name])).items():
            yield [name, key], _attribute_change(module, name, key, value)
    for name, before in baseline.tables.items():
        if vars(baseline.module).get(name) is baseline.attributes[name]:
            added, removed = _table_change(before, _copy_of(baseline.attributes[name]))
            if added or removed:
                yield [name], ("table", module, name, added, removed)


def _changed(before: Mapping[Any, Any], now: Mapping[Any, Any]) -> dict[Any, Any]:
    changed = {key: value for key, value in list(now.items()) if before.get(key, _ABSENT) is not value}
    return changed | {key: _ABSENT for key in before if key not in now}


def _attribute_change(module: str, holder: str, key: str, value: Any) -> tuple[Any, ...]:
    if value is _ABSENT:
        return "delete", module, holder, key
    return "set", module, holder, key, value


def _table_change(before: Any, now: Any) -> tuple[list[Any], list[Any]]:
    """(key or index, item) for each item that was added, and the keys or items that were removed."""
    if isinstance(now, dict):
        changed = _changed(before, now)
        added = [(key, value) for key, value in changed.items() if value is not _ABSENT]
        return added, [key for key in changed if key not in now]
    unmatched = Counter(map(id, before))
    added = []
    for index, item in enumerate(now):
        if unmatched[id(item)]:
            unmatched[id(item)] -= 1
        else:
            added.append((index, item))
    return added, [item for item in before if unmatched[id(item)]]


def _set(module: str, holder: str, key: str, value: Any) -> None:
    setattr(_holder(module, holder), key, value)


def _delete(module: str, holder: str, key: str) -> None:
    delattr(_holder(module, holder), key)


def _change_table(module: str, name: str, added: list[Any], removed: list[Any]) -> None:
    table = as_imported(module, name)
    for item in removed:
        if isinstance(table, dict):
            table.pop(item, None)
        elif item in table:
            table.remove(item)
    for key, item in added:
        if isinstance(table, dict):
            table[key] = item
        elif isinstance(table, list):
            table.insert(key, item)
        else:
            table.add(item)


WAYS = {"set": _set, "delete": _delete, "table": _change_table}


def _holder(module: str, name: str) -> Any:
    return as_imported(module, name) if name else sys.modules[module]


def _copy_of(table: Any) -> Any:
    # A subclass of dict, such as matplotlib's rcParams, may do work when an item is read.
    return dict(dict.items(table)) if isinstance(table, dict) else list(table)


def _is_submodule(module: str, key: str, value: Any) -> bool:
    return type(value) is ModuleType and sys.modules.get(f"{module}.{key}") is value


def _is_in_a_cell(name: str) -> bool:
    word = re.compile(rf"\b{re.escape(name)}\b")
    return any(name in source and word.search(source) for source in state.cells.values())


def _cannot_be_imported(original: Any, present: Any) -> bool:
    """A cell has replaced it, or it is the sandbox's own stand-in, such as `open`, whose file may move."""
    return original is not present or str(getattr(original, "__module__", "")).startswith("rlm_mcp.worker.")


def _watching(importer: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    @functools.wraps(importer)
    def import_and_watch(name: str, *arguments: Any, **options: Any) -> ModuleType:
        module = importer(name, *arguments, **options)
        if sys._getframe(1).f_globals is variables:
            watch(module)
            watch(sys.modules.get(name))
            from_list = arguments[2] if len(arguments) > 2 else None
            for item in from_list or ():
                watch(sys.modules.get(f"{name}.{item}"))
        return module

    return import_and_watch
