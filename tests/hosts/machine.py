"""A user's machine for tests: a scratch home, an empty environment, and on request the real agent CLIs."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.hosts.scripted_model import ScriptedModel
from tests.support import forking

REPOSITORY = Path(__file__).parents[2]
RLM_MCP = str(Path(sys.executable).with_name("rlm-mcp"))
PACKAGES = [
    "node@22.24.0",
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
    "@github/copilot@1.0.102",
    "@anthropic-ai/mcpb@2.1.2",
    "@modelcontextprotocol/conformance@0.1.16",
    "@modelcontextprotocol/inspector@2.19.0",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
]

# Runs in a new network namespace, hands a listening socket out of it, and holds it open until told.
_KEEPER = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
link, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(link, [b"."], [listener.fileno()])
link.recv(1)
"""


@dataclass
class Machine:
    home: Path
    project: Path
    environment: dict[str, str]
    enter: list[str] = field(default_factory=list)
    model: ScriptedModel = field(default_factory=ScriptedModel)
    url: str = ""

    @classmethod
    def at(cls, folder):
        """With nothing on PATH, so that no test can find the developer's own agent."""
        home, project, programs = (folder.resolve() / name for name in ("home", "project", "bin"))
        for made in (home, project, programs):
            made.mkdir()
        return cls(home, project, {"HOME": str(home), "PATH": str(programs), "LANG": "C.UTF-8"})

    def run(self, *command, stdin="", check=True):
        done = subprocess.run(
            [*self.enter, *map(str, command)],
            cwd=self.project,
            env=self.environment | {"PWD": str(self.project)},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def rlm(self, *words, stdin="", check=True):
        if self.enter:
            return self.run(RLM_MCP, *words, stdin=stdin, check=check)
        done = forking.run(words, self.project, self.environment | {"PWD": str(self.project)}, stdin)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def write(self, name, content):
        """`name` is under the home folder, unless it is absolute."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def files(self):
        found = (path for folder in (self.home, self.project) for path in folder.rglob("*"))
        return {path: path.read_bytes() for path in found if path.is_file()}


def install_real_programs():
    """Fresh copies, apart from any that the developer uses. Returns the folder to put on PATH."""
    folder = REPOSITORY / ".venv-hosts"
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text().split() != PACKAGES:
        quietly = ["--no-package-lock", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", "--prefix", folder, *quietly, *PACKAGES], check=True)
        stamp.write_text("\n".join(PACKAGES))
    return folder / "node_modules" / ".bin"


@contextmanager
def with_real_hosts(machine, programs):
    """The CLIs run where the only network is a loopback, and all that answers there is the script."""
    ours, theirs = socket.socketpair()
    unshare = ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-c", _KEEPER]
    with subprocess.Popen(unshare, stdin=theirs) as keeper, ours:
        theirs.close()
        descriptors = socket.recv_fds(ours, 1, 1)[1]
        assert descriptors, "These tests need Linux, with user and network namespaces allowed."
        listener = socket.socket(fileno=descriptors[0])
        machine.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        machine.enter = ["nsenter", f"--target={keeper.pid}", "--user", "--net", "--preserve-credentials"]
        machine.environment["PATH"] = os.pathsep.join([str(programs), "/usr/bin", "/bin"])
        _point_hosts_at_the_script(machine)
        with machine.model.serve(listener) as server:
            yield machine
            server.shutdown()


def _point_hosts_at_the_script(machine):
    machine.environment |= {
        "ANTHROPIC_BASE_URL": machine.url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "SCRIPT_KEY": "dummy-key",
        "GOOGLE_GEMINI_BASE_URL": machine.url,
        "GEMINI_API_KEY": "dummy-key",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{machine.url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy-key",
        "COPILOT_MODEL": "root",
        "COPILOT_OFFLINE": "true",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "npm_config_offline": "true",
    }
    machine.write(
        ".codex/config.toml",
        'model_provider = "script"\nanalytics.enabled = false\n\n[model_providers.script]\nname = "script"\n'
        f'base_url = "{machine.url}/v1"\nwire_api = "responses"\nenv_key = "SCRIPT_KEY"\n',
    )
    machine.write(".copilot/config.json", {"trustedFolders": [str(machine.project)]})
    gemini = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    machine.write(".gemini/settings.json", gemini | {"privacy": {"usageStatisticsEnabled": False}})
    options = {"baseURL": f"{machine.url}/v1", "apiKey": "dummy-key"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"root": {}}}
    machine.write(
        ".config/opencode/opencode.json", {"provider": {"script": provider}, "model": "script/root"}
    )
