"""The method, at the moment that it helps: the next step that suits this input. Each is given once a session."""

import ast
import re
from pathlib import Path

from rlm_mcp.clipping import brief
from rlm_mcp.protocol.commands import Facts

_SMALL_CHARACTERS = 20_000
_MANY_CHUNKS = 300
_MANY_RECORDS = 5000
_ASKS_FOR_A_COUNT = re.compile(r"\bhow many\b|\bcount\b|\bnumber of\b", re.IGNORECASE)

_RECORDS = (
    "`{name}` is a list of dicts: filter, group and count it in plain Python with rlm_exec. For what takes judgement:\n"
    '  labels = llm_topics("question", {name}, field={field!r})  # or your own list\n'
    '  kinds = llm_map("question", {name}, field={field!r}, labels=labels)  # every record\n'
    "  Counter(label for _, label in kinds.ok()), audit(kinds)  # compare(kinds, by) tells change from chance\n"
)
_CITE_A_RECORD = (
    "A record can be cited as it is: rlm_complete(answer, citations=[{name}[0]]) inside rlm_exec."
)

_HINTS = {
    "small": "This is small enough to read yourself: rlm_get_var(name={name!r}). It needs no sub-model.",
    "structured": 'This is structured data. format="records" gives a list of dicts, each with its line.',
    "text": (
        "Next, look at a few samples with rlm_exec: print({name}[5000:6000]), grep(r\"pattern\", {name}, around=2), "
        'search("some words", {name}). If a pattern settles the question, count in code. If it takes reading:\n'
        '  found = llm_extract("every X", {name}); len(found), found[:3]  # each quote is verified, with .start_line\n'
        '  summary = llm_summarize("question", {name})  # a checked quote for each claim; never to count'
    ),
    "log": (
        "This looks like a log. Next, with rlm_exec: kinds = templates({name}); kinds[:20], kinds[-20:] shows its kinds "
        "of line with exact counts, and costs no call. Then grep(r\"pattern\", {name}, around=3) near a kind's .first, or:\n"
        '  llm_map("Is this a sign of trouble?", kinds, field="pattern", labels=["trouble", "routine"])  # the kinds, not the lines\n'
        'To merge logs by time, or to take a window, load(path, "records") gives entries with "time", "level" and "text".'
    ),
    "entries": (
        '`{name}` is a list of log entries: filter it by "time" and "level" with rlm_exec. kinds = templates({name}), or of '
        "a part of it, gives the kinds of entry with exact counts, and costs no call. For what takes judgement:\n"
        '  llm_map("Is this a sign of trouble?", kinds, field="pattern", labels=["trouble", "routine"])  # the kinds, not the entries\n'
        + _CITE_A_RECORD
    ),
    "files": (
        "`{name}` maps each path to its text. Next, narrow it with rlm_exec: grep(r\"pattern\", {name}, around=3) or "
        'search("some words", {name}) give chunks that print as path:line. Read the few that matter yourself, or:\n'
        '  summary = llm_summarize("question", hits)  # or all of {name}; a checked quote for each claim\n'
        '  table = llm_table({name}, {{"column": "question"}})  # a row a document, a checked quote in each cell\n'
        "Cite with rlm_complete(answer, citations=[\"path:LINE: exact quote\"])."
    ),
    "code": (
        '`{name}` maps each path to its text. Next, with rlm_exec: search("what it does", {name}) finds the file, and '
        'grep, references("name", {name}) and imports({name}) follow it up. Read the few that matter yourself. To ask '
        "about every function:\n"
        '  llm_map("question", symbols({name}, flat=True), labels=[...])  # all of the code, each part once\n'
        "Cite with rlm_complete(answer, citations=[\"path:LINE: exact quote\"])."
    ),
    "table": (
        "`{name}` is a list of dicts: filter, group and count it with rlm_exec, in plain Python or with to_frame({name}), "
        "which gives pandas. A matplotlib figure is shown to you. " + _CITE_A_RECORD
    ),
    "records": _RECORDS + _CITE_A_RECORD,
    "many records": (
        _RECORDS + "With {size:,} records, try plan=True first. llm_estimate takes the same query, field and labels, and counts from a "
        "sample of 2,500. With llm_map(..., accuracy=0.95), a classifier labels most. " + _CITE_A_RECORD
    ),
    "chunks": 'Next: llm_batch(query=..., variable={name!r}) asks about each. To count or list things, use llm_extract("every X", {name}) in rlm_exec.',
    "many chunks": "That would be {size:,} calls. First narrow with grep or search, or use larger chunks; for many short items llm_map packs up to 200 a call.",
    "results": "Combine in rlm_exec: `for item, value in {name}.ok()`. A chunk or a record has .source and .start_line; coverage(data) shows what is unread.",
    "counts": "A model's own counts are guesses, and their sum is no better. llm_extract finds each item and llm_map labels each record: count those in code.",
}  # fmt: skip


def hint(facts: Facts, given: set[str]) -> str:
    topic = _topic(facts.get("tool"), facts)
    if not topic or topic in given:
        return ""
    given.add(topic)
    return _HINTS[topic].format(name=facts["name"], size=facts["size"], field=facts.get("field"))


def _topic(tool: str | None, facts: Facts) -> str | None:
    size = facts.get("size")
    if not isinstance(size, int) or "name" not in facts:
        return None
    if tool == "rlm_load":
        return _topic_of_a_load(facts, size)
    if tool == "rlm_chunk":
        return "many chunks" if size > _MANY_CHUNKS else "chunks"
    if not size:
        return None
    return "counts" if _ASKS_FOR_A_COUNT.search(str(facts.get("query"))) else "results"


def _topic_of_a_load(facts: Facts, size: int) -> str:
    if facts.get("kind") == "entries":
        return "entries"
    if facts.get("kind") == "records":
        return _topic_of_records(facts, size)
    if facts.get("structured"):
        return "structured"
    if size < _SMALL_CHARACTERS:
        return "small"
    return facts.get("kind", "text")


def _topic_of_records(facts: Facts, size: int) -> str:
    if not facts.get("field"):
        return "table"
    return "many records" if size > _MANY_RECORDS else "records"


def user_helpers(paths: tuple[Path, ...]) -> list[str]:
    """A line for each public function in the user's files, which are read here and never run."""
    lines = []
    for path in paths:
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue  # Opening a session reports it.
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                purpose = (ast.get_docstring(node) or "").partition("\n")[0]
                lines.append(brief(f"{node.name}({ast.unparse(node.args)}){purpose and ': '}{purpose}", 160))
    return lines
