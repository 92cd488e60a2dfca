"""`llm_topics`: the categories of some records, which nobody has listed yet.

A model names the topics of a varied sample. A random sample is then labelled with them, and what falls under
"other" is shown to the model for further topics. The last such sample says how much is left.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Any

from rlm_mcp.errors import BadInput, ModelError
from rlm_mcp.formatting import count, percent
from rlm_mcp.helpers.core.digest import digest
from rlm_mcp.helpers.core.results import Failure, Results
from rlm_mcp.helpers.core.values import Field, listed, text_of, to_json, whole_number
from rlm_mcp.helpers.evidence.exhibits import Answers, Assurance
from rlm_mcp.helpers.llm.asking import MARGIN, Form, answers_in_parts, check_query
from rlm_mcp.helpers.llm.calls import Model
from rlm_mcp.helpers.llm.estimates import from_sample, random_positions
from rlm_mcp.helpers.llm.job import Job, Outcome, perform
from rlm_mcp.helpers.llm.labelling import Labelling
from rlm_mcp.helpers.llm.memory import Memory
from rlm_mcp.helpers.llm.plan import Plan, Unaffordable
from rlm_mcp.helpers.llm.prompts import Prompt, prompt_about
from rlm_mcp.helpers.llm.question import Question
from rlm_mcp.helpers.llm.structured import Schema, folded, object_of
from rlm_mcp.helpers.llm.variety import varied
from rlm_mcp.helpers.llm.ways import Way, random_part

OTHER = "other"
_MEANING_OF_OTHER = "None of the topics above fits."
_MOST_TOPICS = 100
_TOPICS_IN_A_PLAN = 20
_MOST_SAMPLES = 3
# A topic with 1% of the records is in such a sample three times or more, in 997 of 1,000.
SAMPLE = 1000
# As many as take a few seconds to embed.
_POOL = 3000
_POOL_CHARACTERS = 300_000
_SHOWN = 400
_CHARACTERS_SHOWN = 600
_CHARACTERS_PER_CALL = 64_000
_TOKENS_PER_TOPIC = 30
_MUCH_OTHER = 0.1
_SHARE_OF_WHAT_IS_LEFT = 0.8
_TOPIC = {
    "label": {"type": "string", "minLength": 1, "description": "The topic's name, in a few words."},
    "meaning": {"type": "string", "description": "One sentence on which records belong to it."},
}
_REPLY = Schema(object_of({"topics": {"type": "array", "items": object_of(_TOPIC)}}), is_ours=True)


class Topics(dict[str, str]):
    """What llm_topics gives: {label: meaning}, with "other" last.

    `.sample` has the Results of a random sample that was labelled with them, and `.other` the share of it that
    fell under "other".
    """

    sample: Results
    other: float | None


def llm_topics(
    query: str,
    records: Any,
    *,
    field: Field = None,
    n: int | None = None,
    model: str = "fast",
    fresh: bool = False,
    plan: bool = False,
) -> Topics | Plan:
    """Find the categories that some records fall into.

    Use it before llm_map or llm_estimate when nobody has listed the labels. It reads samples, so its cost does not
    grow with the records, and it finds a topic that has 1% of them.
    Returns {label: meaning}, ready for `labels=`. The last label is "other", and `.other` is its share.
    `n` is the most topics besides "other". The other arguments are as in llm_map.

    Example:
        tickets = load("tickets.csv", "records")
        topics = llm_topics("What is the customer's problem?", tickets, field="body")
        kinds = llm_map("What is the customer's problem?", tickets, field="body", labels=topics)
    """
    most = None if n is None else whole_number("n", n)
    return perform(_Survey(check_query(query), listed(records), field, most, model, fresh), plan)


@dataclass
class _Survey(Job[Topics]):
    helper = "llm_topics"
    query: str
    records: list[Any]
    field: Field = None
    n: int | None = None
    model: str = "fast"
    fresh: bool = False

    def __post_init__(self) -> None:
        self.asked = Model(self.model, self.fresh)
        self.most = self.n or _MOST_TOPICS
        positions = random_positions(len(self.records), _POOL, "pool")
        self.pool = _within(
            _lines([text_of(self.records[at], self.field, at) for at in positions]), _POOL_CHARACTERS
        )
        if not self.pool:
            raise BadInput("There are no records with text to find topics in.")
        self.finished = Memory(self.asked, "surveys")
        self.subject = digest([self.query, str(self.n), str(len(self.records)), *self.pool])
        self.is_thrifty = False
        """Whether the budget needs the largest packs."""
        self.sample_doubts: list[str] = []
        """What the check on the latest sample's labels left open."""
        self.failure: Failure | None = None
        """Why a call for topics got no answer."""

    def plan(self) -> Plan:
        """With made-up topics of the usual length."""
        if self.finished.get(self.subject):
            return Plan(0, 0, 0.0)
        labels = [f"topic number {number}" for number in range(self.n or _TOPICS_IN_A_PLAN)]
        topics = dict.fromkeys(labels, "A sentence of the usual length, on which records belong to it.")
        shown = self.pool[: self._room(self.pool)]
        for is_thrifty in (False, True):
            self.is_thrifty = is_thrifty
            phases = [[self._prompt(shown, {})]]
            # A sample that holds every record leaves nothing new for a second one.
            for number in range(1 if len(self.pool) <= len(shown) else 2):
                labelling, _, texts = self._labelling(topics | {str(number): ""}, number)
                phases += [labelling.prompts(texts), [self._prompt(shown[: len(shown) // 10], topics)]]
            plan = self.asked.price(*phases, margin=MARGIN)
            if plan.fits:
                break
        plan.basis = 'it names topics and labels a sample, and does so again while "other" holds more'
        return plan

    def partial_ways(self) -> list[Callable[[float], Way | None]]:
        of_all = random_part("records", self.records)
        return [lambda share: of_all(share * min(SAMPLE / len(self.records), 1))]

    def run(self) -> Outcome[Topics]:
        found = self._with_topics_of(self.pool, {})
        if not found:
            raise ModelError(
                f"The model gave no topics. {'It named none.' if self.failure is None else self.failure.message}"
            )
        for number in range(_MOST_SAMPLES):
            sample = self._labelled_sample(found, number)
            is_cut_short = len(sample) < min(len(self.records), SAMPLE)
            # More topics than were asked for must be cut down even so.
            may_go_on = number < _MOST_SAMPLES - 1 and (not is_cut_short or len(found) > self.most)
            revised = self._revised(found, sample) if may_go_on else found
            if revised == found:
                break
            found = revised
        labels = [label for _, label in sample.ok()]
        topics = Topics({**found, OTHER: _MEANING_OF_OTHER})
        topics.sample = sample
        topics.other = labels.count(OTHER) / len(labels) if labels else None
        other = self._share_of_other(topics)
        is_much = topics.other is None or topics.other > _MUCH_OTHER
        doubts = [other, *self.sample_doubts] if is_much else self.sample_doubts
        if is_cut_short:
            doubts.append(
                f"RARE TOPICS MAY BE MISSING, as the budget had room to check only {count(len(sample), 'record')}."
            )
        if self.failure is not None:
            doubts.append(f"TOPICS MAY BE MISSING, as a call for them failed: {self.failure.message}")
        if self.failure is None and not sample.failed and not is_cut_short:
            self.finished.put(self.subject, True)
        return Outcome(
            topics,
            f"{count(len(found), 'topic')} in {self.asked.spent()}. {'' if is_much else other}".rstrip(),
            asked=sample,
            fields=self.field,
            subject=[self.subject],
            doubts=doubts,
            shown=[Answers(sample, meanings=topics), Assurance(other)],
        )

    def _with_topics_of(self, lines: list[str], known: dict[str, str]) -> dict[str, str]:
        """One call names them all, so that none is named twice. Only a call that is refused is split."""
        if not lines or len(known) >= self.most:
            return known
        self.asked.purpose = " to name topics"
        shown = _within(varied(lines, self._room(lines)), self.asked.room(_CHARACTERS_PER_CALL))
        form: Form[list[str]] = Form(
            lambda some: self._prompt(some, known),
            lambda _, reply: _REPLY.read(reply)["topics"],
            lambda some, _: [some[::2], some[1::2]] if len(some) > max(len(shown) // 4, 1) else [],
        )
        topics = dict(known)
        for _, named in answers_in_parts(self.asked, form, [shown]):
            if isinstance(named, Failure):
                self.failure = named
                continue
            for topic in named:
                if folded(topic["label"]) not in {"", OTHER, *map(folded, topics)}:
                    topics[" ".join(topic["label"].split())] = " ".join(topic["meaning"].split())
        return topics

    def _room(self, lines: list[str]) -> int:
        """How many such lines one call is shown."""
        fitting = self.asked.room(_CHARACTERS_PER_CALL) * len(lines) // sum(map(len, lines))
        return max(min(fitting, _SHOWN), 1)

    def _prompt(self, lines: list[str], known: dict[str, str]) -> Prompt:
        parts = [
            f"Each line of the material is one record. Name the topics that sort them by this: {self.query}",
            "Each record should fit one topic. A topic is a kind of record that can recur, never one record's details. "
            f"Name rare ones too, but no catch-all. Give at most {self.most - len(known)}, the commonest first.",
        ]
        if known:
            parts.append(
                f"These are named already. Give only those that are missing, or none: {to_json(known)}"
            )
        prompt = prompt_about("\n\n".join(parts), "\n".join(lines), _REPLY.json)
        return prompt._replace(reply_tokens=min(self.most, len(lines), _TOPICS_IN_A_PLAN) * _TOKENS_PER_TOPIC)

    def _labelling(self, topics: dict[str, str], number: int) -> tuple[Labelling, list[Any], list[str]]:
        """Each sample is new, as the topics were made to fit the last."""
        question = Question(self.query, {**topics, OTHER: _MEANING_OF_OTHER}, field=self.field)
        labelling = Labelling(question, self.asked)
        if self.is_thrifty:
            labelling.sizes.keep_to_largest()
        positions = random_positions(len(self.records), SAMPLE, number)
        return labelling, [self.records[at] for at in positions], labelling.texts_of(self.records, positions)

    def _labelled_sample(self, topics: dict[str, str], number: int) -> Results:
        """The start of a random sample is one too, and better than a whole one with holes."""
        labelling, records, texts = self._labelling(topics, number)
        while True:
            rest = labelling.plan(texts)
            if not rest.fits and len(texts) > 1:
                texts = texts[
                    : max(int(len(texts) * min(rest.times_affordable or 0, 1) * _SHARE_OF_WHAT_IS_LEFT), 1)
                ]
                continue
            with suppress(Unaffordable):
                labelling.label(texts)
                self.sample_doubts = labelling.doubts(texts)
                return labelling.results(records[: len(texts)], texts)

    def _revised(self, topics: dict[str, str], sample: Results) -> dict[str, str]:
        if len(topics) > self.most:
            found = Counter(label for _, label in sample.ok())
            return {
                label: topics[label] for label in sorted(topics, key=lambda label: -found[label])[: self.most]
            }
        others = [text_of(record, self.field, 0) for record, label in sample.ok() if label == OTHER]
        return dict(list(self._with_topics_of(_lines(others), topics).items())[: self.most])

    def _share_of_other(self, topics: Topics) -> str:
        if topics.other is None:
            return 'It is unknown how much falls under "other".'
        sample = topics.sample
        total = len(self.records)
        share = f'{percent(topics.other)} falls under "other"'
        if len(sample) == total:
            return f"{share}."
        others = sum(label == OTHER for _, label in sample.ok())
        _, low, high = from_sample(others, len(sample.failed), len(sample), total)
        return f"{share} ({percent(low / total)} to {percent(high / total)}), by a random {len(sample):,} records."


def _lines(texts: list[str]) -> list[str]:
    """The different beginnings."""
    return list(dict.fromkeys(" ".join(text.lstrip()[:_CHARACTERS_SHOWN].split()) for text in texts if text))


def _within(lines: list[str], characters: int) -> list[str]:
    fitting = takewhile(lambda total: total <= characters, accumulate(map(len, lines)))
    return lines[: max(len(list(fitting)), 1)]
