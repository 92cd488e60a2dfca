"""A seeded soak: many sessions and calls, a flaky provider, and workers and the server killed at random.

python -m tests.bench.soak [--sessions 20] [--calls 10000] [--seed 0]
"""

import argparse
import contextlib
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support.provider import Provider, Say
from tests.support.server import Server, environment, is_alive, wait_until

BATCH, CONCURRENCY = 50, 32
STEP = "done = globals().get('done', {{}})\ndone[{batch}] = llm_batch('Echo', [f'{name}-{batch}-{{n}}' for n in range({size})])"
WHOLE = "[b for b, r in globals().get('done', {{}}).items() if not r.failed and r == [f'got {name}-{{b}}-{{n}}' for n in range({size})]]"
WRONG = "sum(value != 'got ' + item for r in globals().get('done', {}).values() for item, value in r.ok())"


class Soak:
    def __init__(self, options, folder, provider):
        self.options, self.home, self.provider = options, folder / "home", provider
        self.chance = random.Random(options.seed)
        self.seen, self.tally = Counter(), Counter()
        self.processes, self.memory = set(), []
        self.finished = threading.Event()
        # A call in flight when the server is killed is paid for and lost. Nothing else may be.
        self.cap = options.calls + options.server_kills * CONCURRENCY
        settings = {"model": "openai/scripted", "api_base": provider.url, "max_calls": self.cap}
        (folder / "work").mkdir()
        self.start = lambda: Server(folder / "work", environment(self.home, **settings))
        self.server = self.start()
        provider.script = self.answer

    def answer(self, asked):
        item = asked.data
        self.seen[item] += 1
        if self.seen[item] == 1 and random.Random(f"{self.options.seed}{item}").random() < 0.2:
            self.tally["failed once"] += 1
            return Say("try again", 503)
        if self.seen[item] > 1:
            with contextlib.closing(sqlite3.connect(self.home / "cache.sqlite3")) as cache:
                stored = cache.execute(
                    "select count(*) from replies where text = ?", (f"got {item}".encode(),)
                )
                self.tally["stored, and requested again"] += stored.fetchone()[0]
        time.sleep(0.02)
        with self.provider.lock:
            self.tally["answered"] += 1
        return f"got {item}"

    def work(self, name):
        """As an agent would: see what the session holds, and do what is missing."""
        batches = self.options.calls // self.options.sessions // BATCH
        for _ in range(50 * batches):
            server = self.server
            try:
                self.tally["wrong"] += server.value(WRONG, session=name)
                whole = server.value(WHOLE.format(name=name, size=BATCH), session=name)
                if not (missing := [batch for batch in range(batches) if batch not in whole]):
                    return
                server.ok("rlm_exec", code=STEP.format(name=name, batch=missing[0], size=BATCH), session=name)
            except AssertionError:
                self.tally["steps that reported a kill"] += 1
                with contextlib.suppress(OSError):
                    server.call("rlm_session", action="wait", session=name)
            except OSError:
                wait_until(lambda gone=server: self.server is not gone, 120)
        self.tally["missing"] += 1

    def disturb(self):
        """The server's kills come in the first half, so that the second shows one server's memory."""
        kills = sorted(
            self.chance.uniform(0.05, 0.5) * self.options.calls for _ in range(self.options.server_kills)
        )
        while not self.finished.wait(self.chance.uniform(0.2, 0.8)):
            self.processes.update(descendants := self.server.descendants())
            if kills and self.tally["answered"] > kills[0]:
                kills.pop(0)
                self.server.stop(signal.SIGKILL)
                self.server = self.start()
                self.tally["server kills"] += 1
                continue
            if not kills:
                self.memory.append(
                    (self.tally["answered"], psutil.Process(self.server.process.pid).memory_info().rss)
                )
            with contextlib.suppress(psutil.Error, IndexError):
                self.chance.choice([p for p in descendants if p.ppid() != self.server.process.pid]).kill()
                self.tally["worker and standby kills"] += 1

    def run(self):
        disturber = threading.Thread(target=self.disturb)
        disturber.start()
        try:
            with ThreadPoolExecutor(self.options.sessions) as pool:
                list(pool.map(self.work, [f"s{number}" for number in range(self.options.sessions)]))
        finally:
            self.finished.set()
            disturber.join()
            self.processes.update(self.server.descendants())
            self.server.stop()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not any(map(is_alive, self.processes)), 5)
        return {
            **{name: self.tally[name] for name in ("wrong", "missing", "stored, and requested again")},
            "calls over the cap": max(self.tally["answered"] - self.cap, 0),
            "processes left": sum(map(is_alive, self.processes)),
        }


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"sessions": 20, "calls": 10_000, "server-kills": 3, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, started = parser.parse_args(words), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        soak = Soak(options, Path(folder).resolve(), provider)
        faults = soak.run()
    for name, number in {
        **soak.tally,
        "cap": soak.cap,
        **faults,
        "seconds": round(time.monotonic() - started),
    }.items():
        print(f"{name}: {number:,}")
    marks = [
        min(soak.memory, key=lambda sample: abs(sample[0] - share * options.calls))
        for share in (0.6, 0.7, 0.8, 0.9, 1)
        if soak.memory
    ]
    print("server memory:", ", ".join(f"{rss / 2**20:.1f} MB at {calls:,} calls" for calls, rss in marks))
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
