"""The command by which a host starts us, and how to know that command again in a host's file."""

import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlm_mcp import home


def program() -> list[str]:
    """By its full path: a host started from the desktop does not have the shell's PATH."""
    script = Path(sysconfig.get_path("scripts"), "rlm-mcp")
    # Without -P, a project's own json.py would be imported in place of Python's.
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "rlm_mcp"]


def serve_command(fallback_model: str, roots: Sequence[str]) -> list[str]:
    flags = {"--fallback-model": fallback_model, "--roots": os.pathsep.join(roots)}
    return [*program(), "serve", *(word for flag in flags.items() if flag[1] for word in flag)]


def environment() -> dict[str, str]:
    """All that an entry takes from the environment of `install`. Keys stay in the user's config file."""
    return {"RLM_HOME": str(home.data_folder())} if os.environ.get("RLM_HOME") else {}


def command_of(entry: dict[str, Any]) -> list[str]:
    parts = entry.get("command", []), entry.get("args", [])
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def is_ours(entry: dict[str, Any]) -> bool:
    return any(re.search(r"\brlm[-_]mcp(?![\w/-])", word) for word in command_of(entry))
