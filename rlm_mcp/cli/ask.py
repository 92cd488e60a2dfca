"""`rlm-mcp ask`: the answer on stdout; progress and the receipt on stderr."""

import argparse
import asyncio
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from rlm_mcp.cli.flags import add_setting_flags, config_from
from rlm_mcp.clipping import sendable
from rlm_mcp.errors import RlmError
from rlm_mcp.guide import replies
from rlm_mcp.recursion.asking import Answer, answer
from rlm_mcp.trace.events import Event
from rlm_mcp.trace.terminal import inert, progress_line

# A script must be able to tell a best guess from an answer. 2 is taken by argparse.
_FORCED_STATUS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders or globs; - is stdin")
    parser.add_argument("--json", action="store_true", help="print the answer and receipt as one JSON object")
    parser.add_argument(
        "--session", default="", help="keep the variables under this name, for follow-up questions"
    )
    add_setting_flags(parser)


class _Progress:
    def __init__(self) -> None:
        self.session, self._calls = "", 0

    def __call__(self, event: Event) -> None:
        self.session = event.get("session", self.session)
        self._calls += event["type"] == "call"
        if sys.stderr.isatty():
            line = progress_line(event) if event["type"] not in ("status", "session") else None
            status = inert(event.get("text") or f"{self._calls:,} model calls")[
                : shutil.get_terminal_size().columns - 1
            ]
            print(
                f"\r\x1b[K{line}\n{status}" if line else f"\r\x1b[K{status}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def end(self) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    progress = _Progress()
    try:
        result = asyncio.run(_answer(arguments, progress))
    except (RlmError, asyncio.CancelledError) as error:
        progress.end()
        reason = str(error) or "Stopped."
        if arguments.json:
            print(json.dumps({"answer": None, "error": reason, "session": progress.session or None}))
        trace = f"\n`rlm-mcp trace {progress.session}` shows what was done." if progress.session else ""
        print(inert(f"rlm-mcp: no answer. {reason}{trace}"), file=sys.stderr)
        return 1
    progress.end()
    if arguments.json:
        print(json.dumps({"answer": result.value, "receipt": result.receipt, "session": result.session}))
    else:
        text = sendable(str(result))
        print(inert(text) if sys.stdout.isatty() else text, flush=True)
    print(inert(f"\n{replies.receipt(result.receipt)}\nSession: {result.session}"), file=sys.stderr)
    return _FORCED_STATUS if result.receipt["forced"] else 0


async def _answer(arguments: argparse.Namespace, progress: _Progress) -> Answer:
    task = asyncio.current_task()
    assert task
    with tempfile.TemporaryDirectory() as folder:
        # As a file, piped input is read like any other. With its folder as a root, its source is "stdin".
        paths = [
            Path(folder, "stdin") if path == "-" else Path(os.path.expanduser(path))
            for path in arguments.paths
        ]
        if "-" in arguments.paths:
            with open(Path(folder, "stdin"), "wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        config = config_from(arguments)
        return await answer(
            config, arguments.question, paths or None, arguments.session, progress, Path(folder)
        )
