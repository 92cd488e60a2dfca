"""Every command that a user waits for, as a process of its own, after a job on a real repository.

    python -m tests.bench.commands REPOSITORY ...

The job labels the subject line of each commit, and asks about each chunk of the code. `run` repeats it from the cache.
The models answer at once. A time is the median of three, and the floor is a Python that imports pydantic, which reads
the settings.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.bench.helpers import CELLS, answer, lay_out
from tests.support import tracker
from tests.support.provider import Provider
from tests.support.server import COMMAND, Server, environment

JOB = ("load", "load as records", "chunk", "llm_batch", "llm_map", "rlm_complete")
COMMANDS = {
    "mode hook": ["mode", "hook"],
    "config": ["config"],
    "sessions": ["sessions"],
    "install": ["install", "cursor"],
    "uninstall": ["uninstall", "cursor"],
    "connect": ["connect", "tracker", "--allow", "list_tickets", "--", *tracker.COMMAND],
    "doctor": ["doctor"],
    "put": ["put", "changes.jsonl"],
    "trace": ["trace", "job"],
    "trace --json": ["trace", "job", "--json"],
    "trace --script": ["trace", "job", "--script"],
    "trace --html": ["trace", "job", "--html", "report.html"],
    "run": ["run", "job.py"],
    "ask": ["ask", "What is this?", "clone"],
}


def seconds_of(command, given, **options):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run(command, input=given, stdout=subprocess.DEVNULL, check=True, **options)
        times.append(time.perf_counter() - started)
    return median(times)


def do_the_job(root, settings):
    server = Server(root, settings)
    try:
        for name in JOB:
            server.ok("rlm_exec", code=f"{CELLS[name]};", session="job")
    finally:
        server.stop()
    script = subprocess.check_output([*COMMAND, "trace", "job", "--script"], cwd=root, env=settings)
    (root / "job.py").write_bytes(script)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path)
    for repository in parser.parse_args().repositories:
        with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
            root = Path(scratch, "root").resolve()
            lay_out(repository, root)
            provider.script = answer
            # No host of the developer's is to be found or changed.
            own = {"HOME": scratch, "PATH": "", "max_calls": 10**6, "max_tokens": 10**9}
            settings = environment(
                Path(scratch, "home"), model="openai/scripted", api_base=provider.url, **own
            )
            do_the_job(root, settings)
            floor = seconds_of([sys.executable, "-I", "-c", "from pydantic import BaseModel"], b"")
            print(f"{repository}: the floor is {floor:.2f} s")
            for name, words in COMMANDS.items():
                given = (root / "changes.jsonl").read_bytes() if name == "put" else b"{}"
                seconds = seconds_of(
                    [*COMMAND, *words], given, cwd=root, env=settings, stderr=subprocess.DEVNULL
                )
                print(f"  {name:<16}{seconds:6.2f} s {seconds / floor:6.1f}×", flush=True)


if __name__ == "__main__":
    main()
