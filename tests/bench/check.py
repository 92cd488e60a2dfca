"""What llm_map's check can see: many jobs, each with a new scripted model whose packs may overlook a rare label.

    python -m tests.bench.check [--jobs 60]

A record has the rare label with a chance of 3%. A careless model overlooks half of those in packs of over 20.
A record that wavers gets either label, whatever the pack.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.analysis.models import by_record
from tests.support.provider import Provider
from tests.support.server import Server, environment


class Kind(NamedTuple):
    records: int
    overlooked: float
    wavering: float = 0
    is_stored: bool = False


KINDS = {
    "5,000 records": Kind(5000, 0.5),
    "The same, stored by pack=200": Kind(5000, 0.5, is_stored=True),
    "The same, where 2% of the records also waver": Kind(5000, 0.5, 0.02),
    "2,000 records": Kind(2000, 0.5),
    "2,000 records, and nothing is overlooked": Kind(2000, 0),
    "5,000 records, of which 2% waver, and nothing is overlooked": Kind(5000, 0, 0.02),
}


def model_for(kind, seed):
    chance = random.Random(seed)
    truths = ["fraud" if chance.random() < 0.03 else "routine" for _ in range(kind.records)]
    wavers = [chance.random() < kind.wavering for _ in truths]

    def script(asked):
        chance = random.Random(f"{seed} {asked.last}")
        overlooked = kind.overlooked if len(asked.records) > 20 else 0

        def label(text):
            number = int(text.split()[-1])
            if wavers[number]:
                return chance.choice(["fraud", "routine"])
            return "routine" if chance.random() < overlooked else truths[number]

        return by_record(asked, label)

    return script


def outcome_of(server, kind, seed):
    call = f"llm_map('Which?', [f'job {seed}: ticket {{n}}' for n in range({kind.records})], labels=['fraud', 'routine']"
    if kind.is_stored:
        server.ok("rlm_exec", code=f"{call}, pack=200);")
    reply = server.ok("rlm_exec", code=f"{call});")
    if "so those records were read again" in reply:
        return "read again"
    return "doubted" if "To mend it" in reply else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=60)
    options = parser.parse_args()
    for name, kind in KINDS.items():
        with (
            tempfile.TemporaryDirectory() as root,
            tempfile.TemporaryDirectory() as home,
            Provider() as provider,
        ):
            server = Server(root, environment(home, api_base=provider.url, max_calls=10**6, max_tokens=10**9))
            outcomes = Counter()
            try:
                for seed in range(options.jobs):
                    Path(home, "config.toml").write_text(f'model = "openai/model-{seed}"\n')
                    provider.script = model_for(kind, seed)
                    outcomes[outcome_of(server, kind, seed)] += 1
                    provider.requests.clear()
                    server.ok("rlm_session", action="reset")
            finally:
                server.stop()
        print(f"{name}: {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
