"""The manual: its examples run, its commands parse, its links lead somewhere, and its tables are whole."""

import contextlib
import doctest
import gc
import itertools
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rlm_mcp import cli
from rlm_mcp.server.tools import TOOLS
from rlm_mcp.settings import Settings, variable_for
from tests.support import making, reference, tracker, walkthrough
from tests.support.git import Git
from tests.support.server import environment

PROJECT = Path(__file__).parents[1]
DOCS = PROJECT / "docs"
PAGES = sorted([*PROJECT.glob("*.md"), *DOCS.glob("*.md")])

FILES = reference.FILES | {
    "contracts/lease.txt": "The law of Ohio governs this lease between Ada and Bo, for 12 months.\n",
    "logs/api.log": "".join(f"2024-03-01 10:0{n}:00 ERROR upload failed status=50{n}\n" for n in range(9)),
    "fixes.json": "[]",
    "notes.txt": "A note.\n",
    ".env": "KEY=dummy\n",
}


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.name


def furnish(folder):
    """The files and the releases that the examples name."""
    git = Git(folder)
    for tag, files in {"v2.0": FILES, "v2.1": {"src/test_upload.py": "retry_upload()\n"}}.items():
        git.commit(f"Release {tag}", files)
        git("tag", tag)
    making.save_pdf(folder / "scan.pdf", ["A page"])
    (folder / "export.zip").write_bytes(
        making.zipped({"a/1.json": json.dumps({"data": {"items": [{"id": 1}]}})})
    )


def run_as_program(code, rlm):
    """For an example of the library, which is no cell."""
    settings = environment(
        rlm.folder.parent / f"{rlm.session}-home", model="openai/scripted", api_base=rlm.provider.url
    )
    subprocess.run([sys.executable, "-c", code], cwd=rlm.folder, env=settings, check=True)


# The two generated pages have tests of their own, which also compare what they show.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page not in (reference.PAGE, walkthrough.PAGE)],
    ids=name_of,
)
def test_the_examples_of_a_page_run_in_one_session(rlm, page):
    furnish(rlm.folder)
    rlm.provider.script = reference.obedient
    for code in blocks(page, "python"):
        if code.startswith("import rlm_mcp"):
            run_as_program(code, rlm)
        elif "# Refused" in code:
            for line in code.splitlines():
                assert rlm.run(line).is_error == ("# Refused" in line), line
        else:
            if "call_tool(" in code:
                tracker.connect(rlm.home, "tracker")
            reply = rlm.ok("rlm_exec", code=code)
            assert "failure" not in reply.footer, reply.text
    if page.name == "CONTRIBUTING.md":
        assert rlm.value("llm_translate('French', ['one', 'two'], plan=True).calls") == 2
        assert rlm.value("llm_translate('French', ['one', 'two'])") == ["An answer."] * 2


def commands_in(lines):
    """The words after `rlm-mcp` in each line, up to a pipe or a redirection. A synopsis, with brackets, is left out."""
    for line in lines:
        if command := re.search(r"(?:^\s*|[|:$] |bin/)rlm-mcp ([^\[]+)$", line):
            words = shlex.split(command[1].replace("HOST", "claude"), comments=True)
            yield list(itertools.takewhile(lambda word: word not in ("|", ">", "&"), words))


@pytest.fixture
def complaint(monkeypatch, capsys):
    """What the parser has against a command line."""
    # Parsing freezes the garbage collector, which would last for the rest of the tests.
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def complaint(words):
        with contextlib.suppress(SystemExit):
            cli.parse(words)
        return capsys.readouterr().err

    return complaint


def test_each_command_line_parses(complaint):
    text = "".join(block for page in PAGES for block in blocks(page, "sh|console|yaml|text"))
    commands = list(commands_in(text.replace("\\\n", "").splitlines()))
    assert ["run", "weekly.py", "--write", "kinds=labelled.csv"] in commands
    assert complaint(["run", "weekly.py", "--no-such-flag"])
    for words in commands:
        assert not complaint(words), words


def test_each_command_that_a_sentence_names_exists(complaint):
    prose = re.sub(r"(?s)```.*?```", "", "".join(page.read_text() for page in PAGES))
    commands = list(commands_in(re.findall(r"`([^`]+)`", prose.replace("\n", " "))))
    assert ["sessions", "purge"] in commands
    for words in commands:
        said = complaint(words)
        assert not said or "arguments are required" in said, words


def test_the_reference_has_every_setting_and_command():
    page = (DOCS / "settings.md").read_text()
    assert set(re.findall(r"`(RLM_[A-Z_]+)`", page)) == {
        "RLM_HOME",
        *map(variable_for, Settings.model_fields),
    }
    assert all(re.search(rf"`(rlm-mcp )?{command}\b", page) for command in cli.COMMANDS)


def test_the_reference_has_every_tool_and_argument():
    page = (DOCS / "tools.md").read_text()
    for tool, arguments in TOOLS.items():
        row = re.search(rf"^\| `{tool}` \|.*", page, re.MULTILINE)[0]
        assert all(
            f"`{field.alias or name}" in row
            for name, field in arguments.model_fields.items()
            if name != "session"
        ), tool


def test_the_chunkers_example_runs():
    assert doctest.testfile(str(DOCS / "tools.md"), module_relative=False) == (0, 4)


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (
                    page.name,
                    anchor,
                )


def test_the_walkthrough_shows_real_replies():
    shown = walkthrough.without_what_varies(walkthrough.PAGE.read_text())
    assert walkthrough.without_what_varies(walkthrough.page()) == shown, f"Run {walkthrough.COMMAND}"
