"""Each example, run as its user would run it, on a file of their own."""

import json
import re
import subprocess
from pathlib import Path

import openpyxl
import pytest

from tests.analysis.models import analyst, clerk
from tests.bench import oolong, soak
from tests.support import forking, making
from tests.support.git import Git
from tests.support.provider import Say
from tests.support.server import environment

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(workspace, home, with_model):
    def example(name, *words, **settings):
        env = environment(home, **with_model, **settings)
        done = forking.run(words, workspace, env, script=EXAMPLES / f"{name}.py")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return example


def labeller(label_of):
    return lambda asked: {str(record["id"]): label_of(record["text"]) for record in asked.records}


def test_the_demo_scores_the_model_against_a_key(example, workspace, provider):
    for name, licence in {"ant": "MIT", "bee": "BSD-3-Clause", "cat": "MIT OR Apache-2.0"}.items():
        folder = workspace / f"{name}-1.0.dist-info"
        (folder / "licenses").mkdir(parents=True)
        (folder / "licenses" / "LICENSE").write_text(f"You may use {name}.\n")
        (folder / "METADATA").write_text(f"Name: {name}\nLicense-Expression: {licence}\n")
    provider.script = labeller(lambda text: "MIT")
    shown = example("demo", "--libraries", ".", "--model", "openai/scripted")
    assert "Score: 1 of 2" in shown and "Misread: bee." in shown and "2 checked" in shown


def test_the_demo_searches_a_file_of_ones_own(example, workspace):
    (workspace / "notes.txt").write_text("The job must end by noon on Friday.\n")
    assert "notes.txt:1" in example("demo", "notes.txt").partition("Receipt")[2]


def test_review_contracts_takes_pdf_and_word_files_to_a_workbook_and_a_report(
    example, workspace, provider, cli
):
    making.save_pdf(workspace / "a.pdf", ["A cover page", "The law is Ohio"])
    (workspace / "b.docx").write_bytes(making.docx("<w:p><w:r><w:t>The law is Utah</w:t></w:r></w:p>"))
    provider.script = clerk
    assert "2 checked" in example("review_contracts", ".")
    rows = list(openpyxl.load_workbook(workspace / "review.xlsx").active.values)
    assert [row[rows[0].index("law")] for row in rows[1:]] == ["Ohio", "Utah"]
    cli("trace", "--html", "report.html")
    assert "The law is Utah" in (workspace / "report.html").read_text()
    provider.requests.clear()
    example("review_contracts", ".")
    assert not provider.requests


def test_support_archive(example, workspace, provider):
    before = [f"2026-02-01,{'fees' if n % 10 else '$crash$'} ticket {n}" for n in range(60)]
    after = [f"2026-03-01T10:00,{'fees' if n % 3 == 0 else '$crash$'} ticket {n}" for n in range(60, 90)]
    (workspace / "t.csv").write_text("\n".join(["date,body", *after, *before]))
    provider.script = analyst()
    shown = example("support_archive", "t.csv", "2026-03-01")
    assert "$crash$: 6 before, 20 after" in shown and "fees: 54 before, 10 after" in shown
    assert "$crash$ grew by 56.7 points" in shown and re.search(r't.csv:\d+: "\$crash\$ ticket [678]', shown)
    assert (workspace / "support_archive.png").read_bytes().startswith(b"\x89PNG")


def test_support_archive_without_dates(example, workspace, provider):
    (workspace / "t.csv").write_text("text,id\nbug at the start,1\nbug again,2\n")
    provider.script = analyst()
    shown = example("support_archive", "t.csv", "--text", "text", "--labels", "bug", "other")
    assert "bug: 2 in all" in shown and "other: 0 in all" in shown


def test_count_in_book(example, workspace, provider):
    (workspace / "book.txt").write_text("SOUP.\nBoil.\nPIE.\nBake.\nSOUP.\nBoil more.\n")
    provider.script = lambda asked: {
        "items": [{"quote": title} for title in re.findall(r"[A-Z]{3,}\.", asked.data)]
    }
    assert "3 found: each '); title" in example("count_in_book", "book.txt", "each '); title")


def test_migrate(example, workspace, provider):
    code = "class A:\n    def f(self):\n        def g():\n            return old({})\n\n\nold({})\n"
    for number in range(3):
        (workspace / f"{number}.py").write_text(code.format(number, number))
    provider.script = lambda asked: f"Here:\n```python\n{asked.data.replace('old', 'new')}\n```"
    shown = example("migrate", ".", r"old\(", "--change", "Call new, not old.")
    assert "0.py:7" in shown
    subprocess.run(["git", "apply", "migration.patch"], cwd=workspace, check=True)
    assert (workspace / "2.py").read_text() == code.format(2, 2).replace("old", "new", 1)


def test_group_json(example, workspace, provider):
    documents = {"a": {"text": "Pay 5"}, "b": {"text": "Dear you"}, "c": {"text": "Pay 6"}}
    (workspace / "x.json").write_text(json.dumps({"data": {"documents": documents}}, indent=1))
    provider.script = labeller(lambda text: "invoice" if "Pay" in text else "letter")
    shown = example("group_json", "x.json", "--at", "data.documents", "--labels", "invoice", "letter")
    assert '{"invoice": 2, "letter": 1}' in shown and "read 100%" in shown


def test_root_cause(example, workspace, provider):
    (workspace / "s.log").write_text(
        "ok\n" * 99 + "1 WARN disk 9 is full\n" + "".join(f"{n} ERROR write {n} failed\n" for n in range(500))
    )
    Git(workspace.parent / "code").commit("Keep every upload", {"a.py": ""})
    clues = ("ok", "disk 9 is full", "Keep every upload")
    provider.script = lambda asked: "The disk filled." if all(clue in asked.last for clue in clues) else "?"
    shown = example("root_cause", "s.log", "--code", workspace.parent / "code")
    assert "2 kinds" in shown and "The disk filled." in shown and "s.log:100, s.log:101" in shown


@pytest.fixture
def repository(workspace):
    for name, text in {
        "net/upload.py": "def retryUpload(): ...\n",
        "ui/button.py": "def draw_upload_icon(): ...\n",
    }.items():
        (workspace / name).parent.mkdir()
        (workspace / name).write_text(text)


def test_tour_repository(example, repository, provider):
    provider.script = lambda asked: (
        f"Tour: {asked.data}" if "newcomer" in asked.system else "sends" if "retry" in asked.last else "draws"
    )
    shown = example("tour_repository", ".")
    assert '"net": "sends"' in shown and '"ui": "draws"' in shown and "2 checked" in shown


def test_gather_context(example, repository, workspace, provider):
    (workspace / "main.py").write_text("retryUpload()\n")
    provider.script = lambda asked: {"matters": "def retry" in asked.data, "why": "It retries."}
    shown = example("gather_context", ".", "retry a failed upload", embedding_model="none")
    assert "used in main.py" in shown
    assert "net/upload.py:1-1  It retries." in shown and "1 checked" in shown and len(provider.requests) == 3


@pytest.mark.parametrize("switch", ["--rlm", "--no-rlm"])
def test_pydantic_ai_switch(example, workspace, provider, switch):
    (workspace / "notes.txt").write_text("We chose tea.")

    def agent(asked):
        if "tools" not in asked.body:
            return f"Read it myself: {asked.last}"
        if asked.messages[-1]["role"] == "tool":
            return f"Through the sandbox: {asked.last}"
        return Say(tool=("rlm_exec", {"code": "load('notes.txt').upper()"}))

    provider.script = agent
    shown = example(
        "pydantic_ai_switch",
        "openai-chat:agent",
        "notes.txt",
        "What?",
        switch,
        OPENAI_BASE_URL=provider.url,
        OPENAI_API_KEY="dummy",
    )
    assert ("Through the sandbox: 'WE CHOSE TEA.'" if switch == "--rlm" else "Read it myself") in shown


def test_the_quality_benchmark_scores_a_perfect_labeller_at_100(tmp_path, provider, monkeypatch, capsys):
    (tmp_path / "trec").write_text(
        "".join(f"{code}:x Is {n} {label} ?\n" for n in range(5) for code, label in oolong.LABELS.items())
    )
    by_record = labeller(lambda text: text.split()[2])
    provider.script = lambda asked: by_record(asked) if asked.last.startswith("{") else Say("too hard", 400)
    monkeypatch.setenv("RLM_API_BASE", provider.url)
    oolong.main([str(tmp_path / "trec"), "--model", "openai/scripted", "--questions", "30"])
    table = capsys.readouterr().out
    assert (
        "| llm_map, default | 100.0 | 100.0 | 100.0 | 100.0 | 0 |" in table
        and "| One direct call | 23.7 |" in table
    )


def test_a_short_soak_ends_clean():
    assert soak.main(["--sessions", "4", "--calls", "800", "--server-kills", "1"]) == 0
