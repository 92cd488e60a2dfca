"""The code in a root's reply."""

import ast
import re
import textwrap
import warnings

_OPENING = re.compile(r"^[ \t]*(`{3,})(?:repl|python|py)[ \t]*\r?\n", re.MULTILINE | re.IGNORECASE)
_MOST_FENCES_TRIED = 20
_LONGEST_PARSED = 100_000


def code_blocks(reply: str) -> list[str]:
    """Each closed `repl` or `python` block. A fence inside a string does not close one."""
    blocks, position = [], 0
    while opening := _OPENING.search(reply, position):
        fence = re.compile(rf"{opening[1]}`*[ \t]*\r?$", re.MULTILINE)
        closings = list(fence.finditer(reply, opening.end()))[:_MOST_FENCES_TRIED]
        # One at the end of a line of code counts only if none stands on its own.
        closings = [c for c in closings if reply[: c.start()].rstrip(" \t").endswith("\n")] or closings
        if not closings:
            break
        candidates = [
            (textwrap.dedent(reply[opening.end() : closing.start()]), closing) for closing in closings
        ]
        code, closing = next((pair for pair in candidates if _parses(pair[0])), candidates[0])
        blocks.append(code)
        position = closing.end()
    return blocks


def _parses(code: str) -> bool:
    if len(code) > _LONGEST_PARSED:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
