"""Adding an entry to a host's file, and taking it out, touches nothing else."""

import pytest

from rlm_mcp.hosts import jsonc, toml

KEYS = ("servers", "rlm")
ENTRY = {"command": '/a "b"/é', "args": ["x", "// y"], "env": {"A": "b"}}

JSON = [
    "{}",
    "{}\n",
    '{"a":1}',
    '{ "a": 1 }',
    '{\n\t"a": 1\n}\n',
    '{\r\n  "a": 1, // one\r\n  "b": [1, 2,], // two\r\n}\r\n',
    '// head {\n{\n  "a": "http://x/*y*/,}" // tail\n}\n// foot }',
    "{\n  // only a comment\n}",
    '{\n  "servers": {\n    "other": {"x": "\\"}"} /* a, b */ // c\n  },\n  "z": null\n}',
    '{"servers": {"other": {},},}',
    '{\n  "servers": {\n    // "old": {}\n  }\n}',
    '{"nested": {"servers": {"rlm": 1}}, "big": 1e400}',
]

TOML = [
    "",
    'model = "x"\n',
    '# top\r\nmodel = "x" # mine\r\n',
    '[servers.other]\nargs = [\n  "a", # first\n]\n\n# about the next\n[tui]\na = 1\n',
    'servers.other.command = "x"\nz = 1\n',
    'servers = {other = {command = "x"}}\n',
    '[servers.rlm-other]\ncommand = "x"\n',
]


@pytest.mark.parametrize(("kind", "text"), [(jsonc, text) for text in JSON] + [(toml, text) for text in TOML])
def test_an_entry_comes_and_goes_and_leaves_every_byte(kind, text):
    before = kind.loads(text)

    added = kind.put(text, KEYS, ENTRY)

    assert kind.loads(added) == before | {"servers": before.get("servers", {}) | {"rlm": ENTRY}}
    assert kind.remove(added, KEYS) == text
    assert "\r\n" not in text or "\n" not in added.replace("\r\n", "")


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('{"servers": {"rlm": {}, "b": 2}}', '{"servers": { "b": 2}}'),
        ('{"servers": {"a": 1, // a\n "rlm": {}, "b": 2}}', '{"servers": {"a": 1, // a\n  "b": 2}}'),
        ('{"servers": {"a": 1, // a\n "rlm": {}}}', '{"servers": {"a": 1 // a\n }}'),
        ('{"servers": {"rlm": {} /* c */ , "b": 2}}', '{"servers": { /* c */  "b": 2}}'),
    ],
)
def test_an_entry_that_was_moved_by_hand_is_removed_without_its_neighbours(text, left):
    assert jsonc.remove(text, KEYS) == left


def test_the_comment_above_the_next_table_outlives_ours():
    text = '[servers."rlm"]\ncommand = "x"\n[servers.rlm.env]\nA = "b"\n# about the next\n[tui]\na = 1\n'
    assert toml.remove(text, KEYS) == "# about the next\n[tui]\na = 1\n"


def test_a_last_line_with_no_line_end_gets_one():
    assert toml.put("a = 1 # note", KEYS, {"b": 2}) == "a = 1 # note\n[servers.rlm]\nb = 2\n"


def test_a_header_inside_a_string_is_text():
    text = 'notes = """\n[servers.rlm]\nkeep = "me"\n"""\n'
    assert toml.loads(toml.put(text, KEYS, ENTRY)) == toml.loads(text) | {"servers": {"rlm": ENTRY}}
