"""An MCP server that makes your agent the root of a Recursive Language Model.

This module imports nothing up front: the confined worker and the hosts' hooks both pass through it.
"""

import importlib

__version__ = "0.1.0"

_HOMES = {"ask": "recursion.asking", "Answer": "recursion.asking", "RlmError": "errors"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
