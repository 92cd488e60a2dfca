"""The `rlm-mcp` command. Only the chosen command's module is imported: hooks run it on every prompt.

A command's module has `add_arguments(parser)` and `run(arguments) -> int`.
"""

import argparse
import importlib
import sys

from rlm_mcp import __version__
from rlm_mcp.errors import RlmError
from rlm_mcp.importing import kept_for_good

COMMANDS = {
    "serve": "serve MCP over stdio (the default) or HTTP",
    "ask": "answer a question over files, with no host agent",
    "run": "run a script that `trace --script` wrote, with no agent",
    "put": "store piped output where sessions can load it",
    "connect": "let cells call some tools of another MCP server",
    "install": "add rlm-mcp to a host",
    "uninstall": "remove rlm-mcp from a host",
    "mode": "switch RLM mode for a conversation",
    "trace": "show what a run did",
    "doctor": "check the set-up",
    "build-image": "build the image for sandboxes in containers",
    "config": "show and set settings",
    "sessions": "list and delete stored sessions",
}


def main() -> None:
    words = sys.argv[1:]
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "serve")
    if sys.platform == "win32" and words[0] in COMMANDS:
        sys.exit("rlm-mcp: native Windows has no sandbox to offer. Install rlm-mcp inside WSL2.")
    try:
        arguments = parse(words)
        sys.exit(arguments.run(arguments))
    except (RlmError, OSError) as error:
        sys.exit(f"rlm-mcp: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse(words: list[str]) -> argparse.Namespace:
    # What follows `--` there is another program's command line. argparse's ways with that differ by version.
    end = words.index("--") if words[0] == "connect" and "--" in words else len(words)
    return _parser(words[0]).parse_args(words[:end], argparse.Namespace(other_command=words[end + 1 :]))


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rlm-mcp", description="Recursive Language Models over MCP.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            with kept_for_good():
                module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
