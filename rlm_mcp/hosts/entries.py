"""Whether each host's entry would start this server: the hosts' part of `rlm-mcp doctor`."""

import os
import shlex
import shutil
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from rlm_mcp.errors import BadInput
from rlm_mcp.hosts import launch
from rlm_mcp.hosts.catalog import HOSTS
from rlm_mcp.hosts.config_file import ConfigFile


@dataclass(frozen=True)
class Entry:
    host: str
    ok: bool | None
    """None where rlm-mcp is not installed in this host."""
    detail: str
    fix: str = ""


def check_entries() -> list[Entry]:
    """One result a host: for this folder's own entry if there is one, as hosts prefer it, else the user's."""
    return [_check(name) for name in HOSTS]


def _check(name: str) -> Entry:
    try:
        has_projects = not HOSTS[name](None).needs_root and Path.cwd() != Path.home().resolve()
        found = (has_projects and _check_scope(name, Path.cwd())) or _check_scope(name, None)
    except (BadInput, OSError) as error:
        return Entry(name, False, str(error).partition(" Nothing was changed")[0], "mend that file")
    return found or Entry(name, None, "not installed", f"rlm-mcp install {name}")


def _check_scope(name: str, project: Path | None) -> Entry | None:
    host = HOSTS[name](project)
    entry = ConfigFile(host.config).get(host.keys)
    if not entry or not launch.is_ours(entry):
        return None
    command = launch.command_of(entry)
    roots = dict(pairwise(command)).get("--roots", "").split(os.pathsep)
    roots = [root for root in roots if root and "${" not in root]
    gone = [root for root in roots if not os.path.isdir(os.path.expanduser(root))]
    install = ["rlm-mcp", "install", name, *(["--project"] if project else [])]
    fix = shlex.join(install + [word for root in roots if root not in gone for word in ("--root", root)])
    if not shutil.which(command[0]):
        return Entry(name, False, f"{host.config} starts {command[0]}, which is not there", fix)
    if gone:
        return Entry(name, False, f"{host.config} names the root {gone[0]}, which is not there", fix)
    if entry.get("enabled") is False or entry.get("disabled") is True:
        return Entry(name, False, f"switched off in {host.config}", f"enable the server in {host.title}")
    # Files written by another copy of rlm-mcp rightly differ from those that this one would write.
    if command[0] == launch.program()[0]:
        for path, text in host.files.items():
            if ConfigFile(path).text != text:
                return Entry(name, False, f"{path} is missing or out of date", fix)
    return Entry(name, True, str(host.config))
