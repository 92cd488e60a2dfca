"""Install and uninstall as a plan: every change is drafted and checked before the first is made."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rlm_mcp.errors import BadInput, Refused, RlmError
from rlm_mcp.hosts import launch
from rlm_mcp.hosts.catalog import SERVER_NAME, Host
from rlm_mcp.hosts.commands import SIGNATURE
from rlm_mcp.hosts.config_file import ConfigFile

_STATUS_LINE = ["statusLine"]


@dataclass
class Plan:
    host: Host
    config: ConfigFile
    others: list[ConfigFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[ConfigFile]:
        return [file for file in (self.config, *self.others) if file.changed]

    def carry_out(self) -> Iterator[ConfigFile]:
        """Yields each file once it is changed, so that a failure midway hides nothing."""
        for file in self.changes:
            # Replacing a file needs only its folder's permission, so the file's own is checked here.
            if file.path.exists() and not (
                file.path.stat().st_mode & 0o200 and os.access(file.path, os.W_OK)
            ):
                raise Refused(f"{file.path} is read-only. Nothing was changed.")
        for file in self.changes:
            if file is self.config and (program := shutil.which(self.host.own_command)):
                self._save_through(program)
            else:
                file.save()
            if file.text is None and file.path in self.host.files:
                _remove_emptied_folders(file.path)
            yield file

    def _save_through(self, program: str) -> None:
        """A running Claude Code rewrites its file at any moment, under a lock that its own command takes."""
        old, new = (file.get(self.host.keys) for file in (ConfigFile(self.config.path), self.config))
        if old is None:
            _run(program, "mcp", "add-json", "--scope", "user", SERVER_NAME, json.dumps(new))
        elif new is None:
            _run(program, "mcp", "remove", "--scope", "user", SERVER_NAME)
        else:  # It has no command to change an entry, and a failure between remove and add would lose one.
            self.config.save()


def plan_install(host: Host, roots: Sequence[str]) -> Plan:
    plan = Plan(host, ConfigFile(host.config))
    present = plan.config.get(host.keys) or {}
    if present and not launch.is_ours(present):
        raise BadInput(
            f"{host.config} has another server named {SERVER_NAME!r}. Nothing was changed: "
            "rename or remove that one, then run this again."
        )
    entry = host.entry(launch.serve_command(host.fallback_model, roots or host.roots))
    entry |= {name: value for name, value in host.defaults.items() if name not in present}
    if "env_vars" in present:
        added = entry.get("env_vars", [])
        entry["env_vars"] = present["env_vars"] + [name for name in added if name not in present["env_vars"]]
    if variables := launch.environment():
        entry[host.environment_key] = (plan.config.get([*host.keys, host.environment_key]) or {}) | variables
    plan.config.put(host.keys, entry)
    for path, text in host.files.items():
        file = ConfigFile(path)
        if file.text is not None and SIGNATURE not in file.text:
            raise BadInput(f"{path} is not from rlm-mcp. Nothing was changed: move it, then run this again.")
        file.text = text
        plan.others.append(file)
    if host.status_line_files:
        _add_status_line(plan)
    return plan


def plan_uninstall(host: Host) -> Plan:
    plan = Plan(host, ConfigFile(host.config))
    if present := plan.config.get(host.keys):
        if launch.is_ours(present):
            plan.config.remove(host.keys)
        else:
            plan.notes.append(f"The server {SERVER_NAME!r} in {host.config} is not rlm-mcp, and stays.")
    for file in map(ConfigFile, host.files):
        if SIGNATURE in (file.text or ""):
            file.text = None
            plan.others.append(file)
    for file in map(ConfigFile, host.status_line_files[:1]):
        if _is_our_status_line(file):
            file.remove(_STATUS_LINE)
            plan.others.append(file)
    return plan


def _add_status_line(plan: Plan) -> None:
    """A plugin cannot bring a status line, and there is only one: a user's own is never displaced."""
    command = f"{shlex.join(launch.program())} mode statusline"
    files = [ConfigFile(path) for path in plan.host.status_line_files]
    if any(file.get(_STATUS_LINE) and not _is_our_status_line(file) for file in files):
        plan.notes.append(f"Your status line stays. To show the mode in it, pipe its input to: {command}")
    else:
        files[0].put(_STATUS_LINE, {"type": "command", "command": command})
        plan.others.append(files[0])


def _is_our_status_line(file: ConfigFile) -> bool:
    """Ours alone, and not a line of the user's that calls ours among other things."""
    command = str((file.get(_STATUS_LINE) or {}).get("command", ""))
    alone = re.fullmatch(r"(?:'.*'|[^\s;|&]+)(?: -P -m rlm_mcp)? mode statusline", command)
    return bool(alone) and launch.is_ours({"command": command})


def _remove_emptied_folders(file: Path) -> None:
    if SERVER_NAME in (folder.name for folder in file.parents[:2]):
        with suppress(OSError):
            for folder in file.parents:
                folder.rmdir()
                if folder.name == SERVER_NAME:
                    break


def _run(*command: str) -> None:
    shown = shlex.join(command[:3])
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise RlmError(f"`{shown}` gave no answer in 60 seconds.") from None
    if done.returncode:
        raise RlmError(f"`{shown}` failed: {(done.stderr or done.stdout).strip()}")
