"""The mode, driven as Claude Code drives it: through the hook commands that `install` wrote."""

import json
import shlex
import sys

import pytest

from rlm_mcp.guide.method import MODE
from rlm_mcp.hosts import claude_plugin
from tests.hosts.machine import RLM_MCP


def hook_command(program):
    hooks = json.loads(claude_plugin.files(program)["hooks/hooks.json"])["hooks"]
    return hooks["UserPromptSubmit"][0]["hooks"][0]["command"]


def fire(machine, name, conversation="a", **fields):
    event = {"hook_event_name": name, "session_id": conversation, "cwd": str(machine.project), **fields}
    done = machine.run("/bin/sh", "-c", hook_command([RLM_MCP]), stdin=json.dumps(event))
    assert done.stderr == ""
    return json.loads(done.stdout)["hookSpecificOutput"] if done.stdout else {}


def added(machine, prompt, conversation="a"):
    return fire(machine, "UserPromptSubmit", conversation, prompt=prompt).get("additionalContext", "")


def read(machine, path, **options):
    return fire(machine, "PreToolUse", tool_name="Read", tool_input={"file_path": str(path), **options})


def test_the_mode_lasts_from_on_to_off_and_for_one_conversation(machine):
    assert added(machine, "hello") == ""
    assert MODE in added(machine, "/rlm on")
    assert added(machine, "hello") == MODE
    assert added(machine, "hello", "../b") == ""
    assert MODE not in added(machine, " /rlm:rlm  OFF\n")
    assert added(machine, "hello") == ""


def test_a_bare_command_toggles_and_the_status_line_follows(machine):
    shown = []
    for prompt in ("/rlm", "/rlm status", "/rlm"):
        added(machine, prompt)
        shown.append(machine.rlm("mode", "statusline", stdin='{"session_id": "a"}').stdout)
    assert shown == ["RLM on", "RLM on", ""]


@pytest.mark.parametrize("prompt", ["/rlmx on", "what does /rlm on do?"])
def test_only_the_command_itself_switches(machine, prompt):
    assert added(machine, prompt) == ""


def test_a_task_has_the_mode_for_its_turn_alone(machine):
    big = machine.write("big.log", "x" * 60_000)
    assert MODE in added(machine, "/rlm on which day\ndid it fail?")
    assert read(machine, big)["permissionDecision"] == "deny"
    assert added(machine, "thanks") == ""
    assert read(machine, big) == {}


def test_only_a_whole_read_of_a_large_text_is_turned_away(machine):
    big, small = machine.write("big.log", "x" * 60_000), machine.write("small.log", "x")
    picture = machine.write("big.PNG", "x" * 60_000)
    added(machine, "/rlm on")

    assert "rlm_load" in read(machine, big)["permissionDecisionReason"]
    assert read(machine, big, limit=100_000)["permissionDecision"] == "deny"
    assert read(machine, big, offset=10, limit=50) == {}
    assert [read(machine, path) for path in (small, picture, machine.home / "gone")] == [{}, {}, {}]


def test_our_sub_agent_gets_a_session_unless_it_names_one(machine):
    def call(arguments, **agent):
        return fire(machine, "PreToolUse", tool_name="mcp__rlm__rlm_exec", tool_input=arguments, **agent)

    ours = {"agent_type": "rlm:rlm", "agent_id": "7"}
    assert call({"code": "1"}, **ours)["updatedInput"] == {"code": "1", "session": "agent-7"}
    assert call({"code": "1", "session": "shared"}, **ours) == {}
    assert call({"code": "1"}) == {}


def test_a_terminal_sets_the_mode_for_the_conversations_in_its_folder_that_have_not_chosen(machine):
    added(machine, "/rlm off", "chose")
    assert "is on" in machine.rlm("mode", "toggle").stdout
    assert (added(machine, "hello"), added(machine, "hello", "chose")) == (MODE, "")

    machine.environment["CLAUDE_CODE_SESSION_ID"] = "a"
    assert "is off" in machine.rlm("mode", "off").stdout
    assert (added(machine, "hello"), added(machine, "hello", "b")) == ("", MODE)


@pytest.mark.parametrize("program", [[RLM_MCP], [RLM_MCP, "--no-such-flag"], ["/gone/it's; exit 2"]])
def test_a_failing_hook_never_blocks_the_prompt(machine, program):
    done = machine.run("/bin/sh", "-c", hook_command(program), stdin="not JSON")
    assert (done.returncode, done.stdout) == (0, "")
    assert shlex.split(hook_command(program))[: len(program)] == program


def test_a_hook_imports_nothing_slow(machine):
    imports = machine.run(sys.executable, "-X", "importtime", RLM_MCP, "mode", "hook").stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "rlm_mcp.hosts.claude_hooks" in imported
    assert not imported & {"pydantic", "tomlkit", "asyncio", "mcp"}
