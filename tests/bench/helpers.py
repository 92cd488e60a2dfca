"""Every helper through `rlm_exec`, on the files and the history of real repositories.

    python -m tests.bench.helpers REPOSITORY ... [--only HELPER ...]

The sub-model is a script that answers at once, so a time is our own work: that of the whole tool call, the first
time that it is made. Embeddings come from the default model. `call_tool` makes 100 calls, of 100 records each.
`waits` sets the slowest of these beside their floors.
"""

import argparse
import contextlib
import json
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

import psutil

from tests.analysis.models import analyst, asks_for, by_record, schema_of
from tests.bench.scale import await_snapshot
from tests.support import tracker
from tests.support.provider import Provider
from tests.support.server import COMMAND, Server, environment

TOPICS = ["fix", "merge", "add", "test", "doc"]
SUBJECTS = "changes, field='subject'"
LABELLING = f"{SUBJECTS}, labels={[*TOPICS, 'other']}"
CELLS = {
    "load": "code = load('clone')",
    "load as records": "changes = load('changes.jsonl', 'records')",
    "load a log as records": "load('history.log', 'records')",
    "call_tool": "[call_tool('tracker', 'list_tickets', format='records') for _ in range(100)]",
    "chunk": "pieces = chunk(code)",
    "grep": r"grep(r'raise \w+Error', code)",
    "grep on a Path": r"grep(r'raise \w+Error', Path('clone'))",
    "search": "search('parse a date with a time zone', code)",
    "search records": f"search('a crash on empty input', {SUBJECTS})",
    "symbols": "symbols(code)",
    "references": "references('dumps', code)",
    "imports": "imports(code)",
    "chunk by definition": "chunk(code, 'pattern')",
    "commits": "commits('clone')",
    "hunks": "hunks('HEAD~100..HEAD', 'clone')",
    "patch": "patch([(hit, hit.replace('TODO', 'LATER')) for hit in grep('TODO', code, glob='*.py')])",
    "templates": "templates(Path('history.log'))",
    "llm_query": "llm_query('What is this?', pieces[0])",
    "llm_batch": "llm_batch('What is this?', pieces)",
    "llm_extract": "llm_extract('Every claim', code)",
    "llm_table": "llm_table(code, {'task': 'What is left to do?'})",
    "llm_summarize": f"llm_summarize('What changed?', {SUBJECTS})",
    "llm_topics": f"llm_topics('What kind of change?', {SUBJECTS})",
    "llm_estimate": f"llm_estimate('About what?', {LABELLING})",
    "llm_map": f"kinds = llm_map('What kind?', {LABELLING})",
    "llm_map with accuracy": f"llm_map('Which kind?', {LABELLING}, accuracy=0.95)",
    "llm_top": f"llm_top('The boldest change', {SUBJECTS})",
    "llm_match": "llm_match('Is it the same change?', changes[:10_000], field='subject')",
    "audit": "audit(kinds)",
    "compare": "compare(kinds, lambda change: change['date'][:4])",
    "to_frame": "to_frame(kinds)",
    "rlm_query": "rlm_query('What is this?', code)",
    "coverage": "coverage(code)",
    "rlm_complete": "rlm_complete('Done.', citations=pieces[:3])",
}


def topic_of(text):
    return next((topic for topic in TOPICS if topic in text.lower()), None)


def answer(asked):
    if asked.is_root:
        return "```repl\nrlm_complete('A library.')\n```"
    if "response_format" not in asked.body:
        return "A library."
    if asks_for(asked, "items") and '"claim"' not in json.dumps(schema_of(asked)):
        return {"items": [{"quote": line} for line in asked.data.split("\n") if "TODO" in line]}
    if asks_for(asked, "task"):
        quotes = [line for line in asked.data.split("\n") if "TODO" in line][:1]
        return {"task": {"quotes": quotes, "value": quotes[0] if quotes else None}}
    if "boldest" in asked.system:
        return by_record(asked, lambda text: zlib.crc32(text.encode()) % 101)
    if "same change" in asked.system:
        return by_record(asked, lambda text: "yes" if text.count(text.split("\nB: ")[-1]) > 1 else "no")
    return analyst(topic_of)(asked)


def lay_out(repository, root):
    subprocess.run(["git", "clone", "--quiet", "--no-local", repository, root / "clone"], check=True)
    log = ["git", "-C", root / "clone", "log", "--format=%aI %s"]
    lines = subprocess.check_output(log, text=True, errors="replace").split("\n")[:-1]
    (root / "history.log").write_text("".join(f"{line}\n" for line in lines))
    records = ({"date": line[:10], "subject": line.partition(" ")[2]} for line in lines)
    (root / "changes.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))


def processor_seconds(server):
    """Of the server and all that it has started. A child that has ended counts with its parent."""
    seconds = 0
    for process in [psutil.Process(server.process.pid), *server.descendants()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def time_each(server, provider, home, names):
    for name, cell in CELLS.items():
        is_needed_later = " = " in cell
        if names and name.split()[0] not in names and not is_needed_later:
            continue
        provider.requests.clear()
        used = processor_seconds(server)
        started = time.perf_counter()
        reply = server.ok("rlm_exec", code=f"{cell};")
        times = f"{time.perf_counter() - started:8.3f} s {processor_seconds(server) - used:7.2f} s of CPU"
        print(f"  {name:<24}{times} {len(provider.requests):7,} calls", flush=True)
        await_snapshot(reply, home)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", metavar="HELPER")
    options = parser.parse_args()
    for repository in options.repositories:
        with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
            root = Path(scratch, "root").resolve()
            home = Path(scratch, "home")
            lay_out(repository, root)
            provider.script = answer
            caps = {"max_calls": 10**6, "max_tokens": 10**9, "exec_timeout": 1800}
            settings = environment(home, model="openai/scripted", api_base=provider.url, **caps)
            connect = ["connect", "tracker", "--allow", "list_tickets", "--", *tracker.COMMAND]
            subprocess.run([*COMMAND, *connect], cwd=root, env=settings, check=True, capture_output=True)
            server = Server(root, settings)
            try:
                server.ok("rlm_exec", code="llm_query('Warm up.')")
                print(repository, flush=True)
                time_each(server, provider, home, options.only)
                files, characters, changes = server.value(
                    "[len(code), sum(map(len, code.values())), len(changes)]"
                )
                print(f"  That was {files:,} files of {characters:,} characters, and {changes:,} commits.")
            finally:
                server.stop()


if __name__ == "__main__":
    main()
