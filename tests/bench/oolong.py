"""OOLONG-style tasks from a TREC question file, answered three ways by one model.

    python -m tests.bench.oolong PATH/TREC_10.label --model local --examples PATH/train_5500.label

The questions were labelled by Xin Li and Dan Roth's group. The dates and users are made up here.
"""

import argparse
import itertools
import os
import random
import tempfile
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from statistics import mean

from tests.support.server import FORKED, Server, environment

LABELS = {
    "ABBR": "abbreviation", "DESC": "description", "ENTY": "entity", "HUM": "human", "LOC": "location",
    "NUM": "number",
}  # fmt: skip
QUERY = "What kind of answer does the question ask for?"
PAIRED = ("location", "abbreviation")

# Each way leaves `counts` by label, `users` by paired label and, if it has them, `labels` by line.
SETUP = """
from collections import Counter
text = load("questions.txt")
lines = chunk(text, "lines", lines=1)
shots = "".join(f"\\n{question} -> {label}" for question, label in EXAMPLES)
whole = {"type": "integer", "minimum": 0, "maximum": len(lines)}
some_users = {"type": "array", "items": {"enum": USERS}, "maxItems": len(USERS)}
form = {**dict.fromkeys(LABELS, whole), **{f"users_{label}": some_users for label in PAIRED}}
schema = {"type": "object", "properties": form, "required": list(form), "additionalProperties": False}
ask = (
    f"Each line has a date, a user and a question. {QUERY} The kinds are {', '.join(LABELS)}.{shots}\\n"
    f"Count the questions of each kind, and list the users who asked one of kind {' and of kind '.join(PAIRED)}."
)
def from_pieces(pieces):
    replies = llm_batch(ask, pieces, schema=schema)
    good = [reply for _, reply in replies.ok()]
    counts = {label: sum(reply[label] for reply in good) for label in LABELS}
    users = {label: sorted({user for reply in good for user in reply[f"users_{label}"]}) for label in PAIRED}
    return {"counts": counts, "users": users, "failed": len(replies.failed)}
def from_labels(**options):
    rows = [dict(zip(("date", "user", "question"), line.strip().split(" || "))) for line in lines]
    given = llm_map(QUERY, rows, field="question", labels=LABELS, examples=EXAMPLES, **options)
    users = {label: sorted({row["user"] for row, kind in given.ok() if kind == label}) for label in PAIRED}
    labels = [None if isinstance(kind, Failure) else kind for kind in given]
    return {"counts": Counter(filter(None, labels)), "users": users, "labels": labels, "failed": len(given.failed)}
"""
WAYS = {
    "One direct call": "from_pieces([text])",
    "Chunk and ask": "from_pieces(chunk(text, 'lines', lines=25))",
    "llm_map, default": "from_labels()",
    "llm_map, pack=1": "from_labels(pack=1)",
    "llm_map, pack=20": "from_labels(pack=20)",
}


def read_trec(path):
    rows = [line.split(" ", 1) for line in Path(path).read_text("latin-1").split("\n") if line]
    return [(question, LABELS[label.partition(":")[0]]) for label, question in rows]


def pairs(users):
    """Pairs of users in which one asked for each of the paired labels."""
    return {
        frozenset(pair)
        for pair in itertools.product(*(users[label] for label in PAIRED))
        if len(set(pair)) == 2
    }


def scores(truth, answer):
    true, given = Counter(truth["labels"]), Counter(answer["counts"])

    def order(counts, a, b):
        return (counts[a] > counts[b]) - (counts[a] < counts[b])

    wanted, found = pairs(truth["users"]), pairs(answer["users"])
    labels = answer.get("labels")
    return {
        "counts": mean(0.75 ** abs(true[label] - given[label]) for label in LABELS.values()),
        "comparisons": mean(
            order(true, a, b) == order(given, a, b) for a, b in itertools.combinations(LABELS.values(), 2)
        ),
        "pairs": 2 * len(wanted & found) / (len(wanted) + len(found)) if wanted or found else 1,
        "labels": labels and mean(a == b for a, b in zip(labels, truth["labels"], strict=True)),
    }


def build(questions, folder, chance):
    users = [f"user{number}" for number in range(max(len(questions) // 10, 2))]
    rows = [
        (date(2025, 1, 1) + timedelta(chance.randrange(365)), chance.choice(users), *row) for row in questions
    ]
    (folder / "questions.txt").write_text(
        "".join(f"{day} || {user} || {question}\n" for day, user, question, _ in rows)
    )
    by_label = {label: {user for _, user, _, kind in rows if kind == label} for label in PAIRED}
    return users, {"labels": [label for _, label in questions], "users": by_label}


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--model", required=True, help="as in RLM_MODEL")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument(
        "--examples", help="another TREC file, from which two examples of each label are drawn"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(words)
    chance = random.Random(options.seed)
    questions = chance.sample(read_trec(options.file), options.questions)
    pool = [row for row in read_trec(options.examples) if row not in questions] if options.examples else []
    examples = [
        row
        for label in LABELS.values()
        if pool
        for row in chance.sample([r for r in pool if r[1] == label], 2)
    ]
    chance.shuffle(examples)

    print(f"{options.model}, {len(questions)} questions, {len(examples)} examples, seed {options.seed}\n")
    print(
        "| Way | Counts | Comparisons | Pairs F1 | Labels right | Failed | Calls | Tokens | Seconds |\n|---"
        + "|---" * 8
        + "|"
    )
    remarks = []
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(scratch, "work")).mkdir()
        users, truth = build(questions, work, chance)
        values = {
            "LABELS": list(LABELS.values()),
            "PAIRED": PAIRED,
            "QUERY": QUERY,
            "USERS": users,
            "EXAMPLES": examples,
        }
        for number, (way, code) in enumerate(WAYS.items()):
            # A home of its own, so that no way gains from another's cache.
            settings = environment(
                Path(scratch, f"home{number}"), model=options.model, call_timeout=1800, reply_bytes=10**6
            )
            server, started = Server(work, {**os.environ, **settings}, FORKED), time.monotonic()
            try:
                server.ok("rlm_exec", code=f"globals().update({values!r})\n{SETUP}")
                reply = server.ok("rlm_exec", code=f"answer = {code}")
                answer, (calls, tokens, *_) = server.value("answer"), server.value("usage()")
            finally:
                server.stop()
            score = scores(truth, answer)
            shown = [f"{100 * value:.1f}" if value is not None else "-" for value in score.values()]
            print(
                f"| {way} | {' | '.join(shown)} | {answer['failed']} | {calls} | {tokens:,} | {time.monotonic() - started:.0f} |",
                flush=True,
            )
            remarks += [
                f"{way}: {line}" for line in reply.text.split("\n") if line.startswith(("llm_", "  "))
            ]
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
