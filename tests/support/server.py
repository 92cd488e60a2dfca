"""The real server as a process, spoken to over stdio in plain JSON-RPC."""

import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

import psutil

from tests.support import forking
from tests.support.forking import COMMAND as COMMAND

FORKED = ["rlm-mcp, forked"]
"""In place of COMMAND, for a quicker start."""
_PASSED_ON = ("PATH", "HOME", "TMPDIR", "LANG", "HF_", "SSL_", "REQUESTS_CA", "RAYON_")


@functools.cache
def can_confine():
    probe = "import sys; from rlm_mcp.worker import confinement as c; c.confine(); sys.exit(bool(c.breaches(sys.argv[1])))"
    with tempfile.NamedTemporaryFile() as canary:
        return (
            subprocess.run([sys.executable, "-I", "-c", probe, canary.name], capture_output=True).returncode
            == 0
        )


def environment(home, **settings):
    """None of the developer's own settings or keys. `model="x"` becomes RLM_MODEL; upper-case names stay."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
    chosen = {"home": home, "sandbox": "confined" if can_confine() else "unconfined", **settings}
    return kept | {
        name if name.isupper() else f"RLM_{name.upper()}": str(value) for name, value in chosen.items()
    }


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return result


def saved_step(home):
    return max(
        (json.loads(path.read_text())["step"] for path in home.glob("sessions/*/snapshot.json")), default=0
    )


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        # It shows as a zombie once its first thread has ended, while another may still hold its sockets.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


@dataclass
class Reply:
    text: str
    is_error: bool
    kind: str | None = None
    """Of an error: its class, or why the step was stopped."""
    pictures: tuple = ()

    @property
    def footer(self):
        return self.text.rpartition("\n")[2]

    @property
    def state(self):
        return self.footer.split(" | ")[1]

    def __contains__(self, part):
        return part in self.text


class Server:
    def __init__(self, cwd, env, command=COMMAND, revision="2025-11-25", **options):
        if command[:1] == FORKED:
            self.process = forking.start(command[1:], cwd, env)
        else:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(command, cwd=cwd, env=env, **pipes, **options)
        self.notifications, self.stray_output = [], []
        self._pending, self._ids, self._lock = {}, itertools.count(1), threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()
        hello = {
            "protocolVersion": revision,
            "capabilities": {},
            "clientInfo": {"name": "tests", "version": "1"},
        }
        self.introduction = self.request("initialize", hello).result(120)
        self.notify("notifications/initialized")

    def request(self, method, params=None):
        future = Future()
        future.id = next(self._ids)
        self._pending[future.id] = future
        self._send({"id": future.id, "method": method, "params": params or {}})
        return future

    def notify(self, method, params=None):
        self._send({"method": method, "params": params or {}})

    def begin(self, tool, **arguments):
        """Send a call without waiting. `finish` takes the result."""
        return self.request(
            "tools/call", {"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}}
        )

    def finish(self, future):
        result = future.result(200)
        kind = result.get("_meta", {}).get("rlm-mcp/kind")
        return Reply(
            result["content"][0]["text"], result.get("isError", False), kind, tuple(result["content"][1:])
        )

    def call(self, tool, **arguments):
        return self.finish(self.begin(tool, **arguments))

    def ok(self, tool, **arguments):
        """A call that must succeed, waited for to its end."""
        reply = self.call(tool, **arguments)
        while reply.state == "running":
            reply = self.call("rlm_session", action="wait", session=arguments.get("session", ""))
        assert not reply.is_error, reply.text
        return reply

    def run(self, code, **arguments):
        return self.call("rlm_exec", code=code, **arguments)

    def value(self, expression, **arguments):
        """The value of an expression in the sandbox, by way of JSON."""
        reply = self.ok("rlm_exec", code=f"print('=' + __import__('json').dumps({expression}))", **arguments)
        return json.loads(next(line[1:] for line in reply.text.split("\n") if line.startswith("=")))

    def error(self, code, **arguments):
        """The name of the exception that `code` raises in the sandbox, or None."""
        cell = f"_raised = None\ntry:\n{textwrap.indent(code, '    ')}\nexcept Exception as _error:\n"
        self.ok("rlm_exec", code=f"{cell}    _raised = type(_error).__name__", **arguments)
        return self.value("_raised", **arguments)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def sandboxes_sleep(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            processes = self.descendants()
            if sys.platform == "linux":
                return all(process.status() == psutil.STATUS_SLEEPING for process in processes)
            # macOS calls every live process "running".
            before = [process.cpu_times() for process in processes]
            time.sleep(0.2)
            return before == [process.cpu_times() for process in processes]
        return False

    def stop(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        else:
            with contextlib.suppress(OSError):
                self.process.stdin.close()
        return self.process.wait(60)

    def _send(self, message):
        with self._lock:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self.process.stdin.flush()

    def _read(self):
        for line in self.process.stdout:
            try:
                message = json.loads(line)
            except ValueError:
                self.stray_output.append(line)
                continue
            if "method" in message:
                self.notifications.append(message)
            elif future := self._pending.pop(message.get("id"), None):
                future.set_result(message.get("result") or message)
        for future in list(self._pending.values()):
            future.set_exception(ConnectionError("the server has gone"))
