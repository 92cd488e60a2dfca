"""A host that, like Cursor, starts the server in the home folder, and may send its roots as bare paths."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from rlm_mcp.hosts import launch
from rlm_mcp.hosts.catalog import HOSTS
from tests.support import forking
from tests.support.server import FORKED, Server, environment

LOAD = {"name": "rlm_load", "arguments": {"path": "a.txt"}}
WHO = {"name": "tests", "version": "1"}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "50%20 of #1?"
    folder.mkdir()
    (folder / "a.txt").write_text("in the project")
    return folder


@pytest.fixture
def roots(project):
    return {"roots": [{"uri": "vscode-remote://elsewhere/src"}, {"uri": str(project)}]}


@contextmanager
def wire(person, home, **settings):
    """Plain JSON, as the SDK's client will not send such roots. Gives a function that sends and then reads."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = environment(home, HOME=person, **settings)
    with (
        forking.server_command(person, env) as command,
        subprocess.Popen(command, cwd=person, env=env, **options) as server,
    ):

        def exchange(*messages):
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield exchange


def test_bare_paths_are_roots_before_2026(tmp_path, home, roots):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": WHO}
    with wire(tmp_path, home) as exchange:
        exchange({"id": 1, "method": "initialize", "params": hello})
        question = exchange(
            {"method": "notifications/initialized"}, {"id": 2, "method": "tools/call", "params": LOAD}
        )
        answer = exchange({"id": question["id"], "result": roots})
    assert "in the project" in answer["result"]["content"][0]["text"]


def test_bare_paths_are_roots_from_2026(tmp_path, home, roots):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
        "io.modelcontextprotocol/clientInfo": WHO,
    }
    params = {**LOAD, "_meta": meta}
    with wire(tmp_path, home) as exchange:
        asked = exchange({"id": 1, "method": "tools/call", "params": params})["result"]
        params["requestState"] = asked["requestState"]
        params["inputResponses"] = dict.fromkeys(asked["inputRequests"], roots)
        answer = exchange({"id": 2, "method": "tools/call", "params": params})
    assert "in the project" in answer["result"]["content"][0]["text"]


@pytest.mark.parametrize("opened", ["project", "home", "nothing"])
def test_cursors_entry_gives_the_open_project_and_never_the_home_folder(tmp_path, home, project, opened):
    (tmp_path / "a.txt").write_text("in the home folder")
    variable = "${workspaceFolder}"
    value = {"project": str(project), "home": str(tmp_path), "nothing": variable}[opened]
    entry = launch.serve_command("", [], HOSTS["cursor"](None).start_folder)
    words = [word.replace(variable, value) for word in entry[entry.index("serve") :]]
    server = Server(tmp_path, environment(home, HOME=tmp_path), [*FORKED, *words])
    try:
        reply = server.call("rlm_load", path="a.txt")
    finally:
        server.stop()
    if opened == "project":
        assert "in the project" in reply
    else:
        assert reply.is_error and "config allow FOLDER" in reply
