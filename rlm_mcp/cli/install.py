"""`rlm-mcp install`: add the server and the /rlm mode to a host."""

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from rlm_mcp.errors import BadInput
from rlm_mcp.hosts import launch
from rlm_mcp.hosts.catalog import HOSTS, Host
from rlm_mcp.hosts.installer import Plan, plan_install
from rlm_mcp.settings import Config, Settings

_DESTINATIONS = {
    "host/claude": "your own `claude` command, on its login",
    "host/codex": "your own `codex` command, on its login",
    "host/sampling": "the host's own model",
    "local": "a model on this machine",
}


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument(
        "--project",
        nargs="?",
        const=".",
        metavar="FOLDER",
        help="for one project (this folder, unless you name one), not for the user",
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_host_arguments(parser)
    parser.add_argument(
        "--root",
        action="append",
        default=[],
        metavar="FOLDER",
        help="a folder that sessions may use, in place of the host's project folder; may be repeated",
    )


def run(arguments: argparse.Namespace) -> int:
    host = chosen_host(arguments)
    roots = [_root(name) for name in arguments.root or _asked_roots(host)]
    config = Config({"fallback_model": host.fallback_model})
    plan = plan_install(host, roots)
    if not plan.changes:
        print(f"rlm-mcp is in {host.title} already. Nothing was changed.")
    carry_out(plan, arguments.dry_run)
    print(f"Sessions may use {', '.join(roots) or 'the project that ' + host.title + ' has open'}.")
    print(_where_calls_go(config.now))
    if names := [name for name in sorted(os.environ) if name.startswith("RLM_") and name != "RLM_HOME"]:
        print(f"{', '.join(names)}: set in this shell only. `rlm-mcp config set` reaches every host.")
    if not arguments.dry_run:
        trust = ", trust this project when it asks," if arguments.project else ""
        print(f"Next: restart {host.title}{trust} and {host.first_use}.")
    return 0


def chosen_host(arguments: argparse.Namespace) -> Host:
    return HOSTS[arguments.host](None if arguments.project is None else _folder(arguments.project))


def carry_out(plan: Plan, dry_run: bool) -> None:
    for file in plan.changes if dry_run else plan.carry_out():
        verb = "create" if file.original is None else "delete" if file.text is None else "change"
        print(f"Would {verb} {file.path}" if dry_run else f"{verb.capitalize()}d {file.path}")
        if dry_run and file is plan.config and (entry := file.get(plan.host.keys)):
            print(f"  to start: {shlex.join(launch.command_of(entry))}")
    for note in plan.notes:
        print(note)


def _asked_roots(host: Host) -> list[str]:
    if not host.needs_root:
        return []
    if sys.stdin.isatty():
        print(f"{host.title} has no project folder. Which folder may it use? ", end="", flush=True)
        if answer := sys.stdin.readline().strip():
            return [answer]
    raise BadInput(f"{host.title} has no project folder. Name the folder that it may use: --root FOLDER.")


def _folder(name: str) -> Path:
    folder = Path(os.path.expanduser(name)).resolve()
    if not name or not folder.is_dir():
        raise BadInput(f"{name!r} is not a folder.")
    return folder


def _root(name: str) -> str:
    root = str(_folder(name))
    # A colon joins the roots, and hosts replace $NAME and ${NAME} in a server's arguments.
    if found := re.search(r":|\$[\w{]", root):
        raise BadInput(f"A host would misread {found[0]!r} in {root}. Use `rlm-mcp config allow` for it.")
    return root


def _where_calls_go(settings: Settings) -> str:
    models = dict.fromkeys(filter(None, map(settings.model_for, ("fast", "strong"))))
    if not models:
        return (
            "No sub-model is set, so all but model calls will work. Set one with `rlm-mcp config set model "
            "NAME`: host/claude or host/codex need no key, and local stays on this machine."
        )
    return f"Sub-model calls go to {' and '.join(_destination(model, settings) for model in models)}."


def _destination(model: str, settings: Settings) -> str:
    for name, place in _DESTINATIONS.items():
        if f"{model}/".startswith(f"{name}/"):
            is_missing = name in ("host/claude", "host/codex") and not shutil.which(
                name.removeprefix("host/")
            )
            return f"{model} ({place}{'; that command is not on PATH yet' if is_missing else ''})"
    endpoint = urlsplit(settings.api_base).netloc.rpartition("@")[2]
    return f"{model} (at {endpoint or 'its provider'})"
