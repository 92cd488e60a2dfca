"""The longest waits, each through `rlm_exec` and then beside its floor, on the files and history of a real repository.

    python -m tests.bench.waits REPOSITORY [--other PYTHON]

A floor is the library's part of the same work, on all cores and with nothing of ours around it. The sub-model answers
at once. `--other` names the Python of another install of rlm-mcp, which is then timed too.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import tree_sitter
import tree_sitter_python

from rlm_mcp.helpers.code.grammars.scripting import PYTHON
from rlm_mcp.models.backends.local_embedding import LocalEmbedder
from rlm_mcp.models.backends.through_litellm import import_litellm
from tests.bench import logs
from tests.bench.helpers import LABELLING, answer, lay_out
from tests.bench.scale import await_snapshot
from tests.support.provider import Provider
from tests.support.server import COMMAND, Server, environment

CALLS = 2000
IN_FLIGHT = 32
SEARCHED = 10_000
DIRECT = "openai/scripted"
THROUGH_LITELLM = "hosted_vllm/scripted"
SETUP = "code = load('clone'); changes = load('changes.jsonl', 'records'); llm_query('Warm up.')"
BATCH = f"llm_batch('What is this?', [f'Item {{n}}' for n in range({CALLS})])"
MESSAGES = [[{"role": "user", "content": f"What is this? Item {n}"}] for n in range(CALLS)]


def _unsaid(status):
    """Takes the model's progress."""


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Floors:
    """Each gives seconds. `embedded` is how many texts the helper embedded."""

    def __init__(self, root, provider, options):
        self._root = root
        self._url = provider.url
        self._options = options

    def drain(self, _):
        """A peer, as no library does a part of this work: Drain, at its pace on the first 50,000 lines."""
        log = self._root / "history.log"
        _, lines_per_second = logs.drain(self._options, log)
        return log.read_bytes().count(b"\n") / lines_per_second

    def embedding(self, embedded):
        """onnxruntime and the tokenizer, on as many subject lines."""
        lines = (self._root / "changes.jsonl").read_text().splitlines()
        subjects = sorted({json.loads(line)["subject"] for line in lines})
        texts = random.Random(0).sample(subjects, min(embedded, len(subjects)))
        model = LocalEmbedder("local")
        model.embed(["Warm up."], _unsaid)
        return seconds_of(lambda: model.embed(texts, _unsaid))

    def parsing(self, _):
        """tree-sitter's parse of each Python file, and one query of its tree."""
        sources = [path.read_bytes() for path in (self._root / "clone").rglob("*.py")]
        grammar = tree_sitter.Language(tree_sitter_python.language())
        query = tree_sitter.Query(grammar, PYTHON.definitions)

        def definitions_in(source):
            tree = tree_sitter.Parser(grammar).parse(source)
            return len(tree_sitter.QueryCursor(query).matches(tree.root_node))

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return seconds_of(lambda: sum(threads.map(definitions_in, sources)))

    def requests(self, _):
        """aiohttp, and three commits a call: its reservation, its cost and its reply must each outlive a crash."""

        async def ask_all(database):
            async with aiohttp.ClientSession() as client:

                async def ask(messages):
                    database.execute("insert into kept values ('reserved')")
                    body = {"model": "scripted", "messages": messages}
                    async with client.post(f"{self._url}/chat/completions", json=body) as response:
                        reply = await response.json()
                    database.execute("insert into kept values ('spent')")
                    database.execute("insert into kept values (?)", [json.dumps(reply)])

                await in_parallel(ask)

        with contextlib.closing(sqlite3.connect(self._root / "floor.db", isolation_level=None)) as database:
            database.executescript(
                "pragma journal_mode=wal; pragma synchronous=normal; create table kept (x)"
            )
            return seconds_of(lambda: asyncio.run(ask_all(database)))

    def litellm(self, _):
        """`litellm.acompletion`, with nothing kept."""
        litellm = import_litellm()

        async def ask(messages):
            await litellm.acompletion(model=THROUGH_LITELLM, api_base=self._url, messages=messages)

        async def ask_all():
            await ask(MESSAGES[0])
            started = time.perf_counter()
            await in_parallel(ask)
            return time.perf_counter() - started

        return asyncio.run(ask_all())


async def in_parallel(ask):
    waiting = iter(MESSAGES)

    async def one_after_another():
        for messages in waiting:
            await ask(messages)

    await asyncio.gather(*(one_after_another() for _ in range(IN_FLIGHT)))


WAITS = {
    "llm_map with accuracy": (
        DIRECT,
        f"llm_map('Which kind?', {LABELLING}, accuracy=0.95)",
        Floors.embedding,
    ),
    "search by meaning": (
        DIRECT,
        f"search('a crash on empty input', changes[:{SEARCHED}], field='subject', meaning=True)",
        Floors.embedding,
    ),
    "llm_batch": (DIRECT, BATCH, Floors.requests),
    "llm_batch through litellm": (THROUGH_LITELLM, BATCH, Floors.litellm),
    "symbols": (DIRECT, "symbols(code)", Floors.parsing),
    "templates": (DIRECT, "templates(Path('history.log'))", Floors.drain),
}


def time_cell(command, root, provider, model, cell):
    """In a new server with an empty cache. Gives the seconds, and how many texts it embedded."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        caps = {"max_calls": 10**6, "max_tokens": 10**9, "exec_timeout": 1800}
        server = Server(root, environment(home, model=model, api_base=provider.url, **caps), command)
        try:
            await_snapshot(server.ok("rlm_exec", code=f"from pathlib import Path; {SETUP}"), home)
            seconds = seconds_of(lambda: server.ok("rlm_exec", code=f"{cell};"))
        finally:
            server.stop()
        with contextlib.closing(sqlite3.connect(home / "cache.sqlite3")) as cache:
            # Only a vector's key has this length.
            return seconds, cache.execute("select count(*) from replies where length(key) = 32").fetchone()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument(
        "--rivals", type=Path, default=Path(".venv-rivals"), help="an environment with drain3"
    )
    parser.add_argument("--other", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", metavar="HELPER")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        root = Path(scratch).resolve()
        lay_out(options.repository, root)
        provider.script = answer
        for name, (model, cell, floor) in WAITS.items():
            if options.only and name.split()[0] not in options.only:
                continue
            provider.requests.clear()
            seconds, embedded = time_cell(COMMAND, root, provider, model, cell)
            facts = [f"{seconds:6.2f} s", f"{len(provider.requests) - 1:,} calls", f"{embedded:,} embedded"]
            least = floor(Floors(root, provider, options), embedded)
            facts.append(f"{seconds / least:.2f}× the {least:.2f} s of {floor.__name__}")
            if options.other:
                other, _ = time_cell([options.other, *COMMAND[1:]], root, provider, model, cell)
                facts.append(f"{seconds / other:.2f}× the other's {other:.2f} s")
            print(f"{name:<26}{', '.join(facts)}", flush=True)


if __name__ == "__main__":
    main()
