"""`llm_map`: a label or a value for every record."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlm_mcp.clipping import brief
from rlm_mcp.errors import BadInput
from rlm_mcp.formatting import count, percent
from rlm_mcp.helpers.core.results import Failure, Results
from rlm_mcp.helpers.core.values import Field, listed, whole_number
from rlm_mcp.helpers.evidence.exhibits import Answers, Assurance
from rlm_mcp.helpers.llm.calls import Model
from rlm_mcp.helpers.llm.certified import MOST_TEXTS, CertifiedLabelling
from rlm_mcp.helpers.llm.fixing import Fix, fixes_in, match_fixes, score
from rlm_mcp.helpers.llm.job import Job, Outcome, perform, sentences
from rlm_mcp.helpers.llm.labelling import Labelling
from rlm_mcp.helpers.llm.plan import Plan
from rlm_mcp.helpers.llm.question import Question
from rlm_mcp.helpers.llm.revising import Revision
from rlm_mcp.helpers.llm.ways import Way, first_part, random_part

_LEAST_ACCURACY = 0.5
_ACCURACY_OFFERED = 0.95


def llm_map(
    query: str,
    records: Any,
    *,
    labels: Any = None,
    schema: Any = None,
    field: Field = None,
    examples: Any = (),
    pack: int | None = None,
    model: str = "fast",
    fresh: bool = False,
    accuracy: float | None = None,
    fixes: Any = (),
    revise: Results | None = None,
    plan: bool = False,
) -> Results | Plan:
    """Get a label or a value for every record, with many records to a call.

    Use it for "how many" and "which": the model judges each record, and your code counts.
    Returns Results, in input order: `.ok()` gives (record, value) pairs, and `.failed` the indices with no answer.
    `labels` is a list or {label: meaning}; `schema`, a JSON Schema, allows any value instead.
    `field` sends one key of each dict, a nested one ("name.official") or a list of keys. A record in which that is
    blank is not asked about: its value is None, and `.ok()` leaves it out. `examples` are (record, answer) pairs.
    Leave `pack` (records a call) unset, and a sample checks that packing does no harm.
    Answers are remembered by record, in every session, so only new records cost; `fresh=True` asks anew.
    For thousands of records, `accuracy=0.95` lets a classifier label most of them, and certifies that 95% of all
    labels equal the model's.
    `fixes` are values that stand: (record, value) pairs, or the file that the report saves. The reply says how many
    of them the model gets right by itself. After a change to `labels`, `revise=earlier_results` asks again only where
    that can matter. `.labelled_by` then has "model", "classifier", "fix" or "carried" for each record.
    `plan=True` returns the cost as a Plan, and spends nothing.

    Example:
        tickets = load("tickets.csv", "records")
        kinds = llm_map("What is the ticket about?", tickets, field="body", labels=["billing", "bug", "other"])
        print(Counter(label for _, label in kinds.ok()))
    """
    return perform(
        _Map(
            query,
            listed(records),
            labels,
            schema,
            field,
            examples,
            pack,
            model,
            fresh,
            accuracy,
            fixes,
            revise,
        ),
        plan,
    )


@dataclass
class _Map(Job[Results]):
    helper = "llm_map"
    query: str
    records: list[Any]
    labels: Any = None
    schema: Any = None
    field: Field = None
    examples: Any = ()
    pack: int | None = None
    model: str = "fast"
    fresh: bool = False
    accuracy: float | None = None
    fixes: Any = ()
    revise: Results | None = None

    def __post_init__(self) -> None:
        self.question = Question(self.query, self.labels, self.schema, self.field, self.examples)
        pack = None if self.pack is None else whole_number("pack", self.pack)
        self._check_accuracy()
        self.labelling = Labelling(self.question, Model(self.model, self.fresh), pack)
        self.texts = self.labelling.texts_of(self.records)
        self.certified = (
            CertifiedLabelling(self.labelling, self.texts, self.accuracy) if self.accuracy else None
        )
        self.revision = None if self.revise is None else Revision(self.labelling, self.texts, self.revise)
        self.fixed = match_fixes(self._fixes(), [self.query], self.records, self.texts)
        self.fixed_values = {
            index: self.question.checked(fixes[-1].value, f"The fix for {fixes[-1].name}")
            for index, fixes in self.fixed.values.items()
        }

    def plan(self) -> Plan:
        if self.certified:
            return self.certified.plan()
        if not self.revision:
            return self.labelling.plan(self.texts)
        plan = self.labelling.plan(self.revision.first_texts())
        plan.basis = (
            "the changed labels and a sample of the others. Where a sample moves, all of its label is asked"
        )
        return plan

    def other_ways(self) -> list[Way]:
        ways = [Way("all, in packs that are checked", {"pack": None})] if self.pack else []
        if (
            not self.certified
            and not self.revision
            and len(self.question.labels or ()) > 1
            and len(self.records) <= MOST_TEXTS
        ):
            remark = f"all, most by a classifier, with {percent(_ACCURACY_OFFERED)} agreement certified"
            ways.append(Way(remark, {"accuracy": _ACCURACY_OFFERED}))
        return ways

    def partial_ways(self) -> list[Callable[[float], Way | None]]:
        return [random_part("records", self.records), first_part("records", self.records)]

    def run(self) -> Outcome[Results]:
        labelling = self.labelling
        if method := self.certified or self.revision:
            method.run()
            labelling.label([self.texts[index] for index in self.fixed_values])
        else:
            labelling.label(self.texts)
        results = self._results()
        values = [value for _, value in results.ok()]
        own = labelling.values
        doubts = [
            *labelling.doubts(self.texts, offers_pack=True),
            *labelling.unused_labels(self.texts, values),
            *self.fixed.doubts(),
        ]
        guarantee = self.certified.guarantee() if self.certified else ""
        return Outcome(
            results,
            self._summary(results, values),
            asked=results,
            read=[
                record
                for record, text in zip(self.records, self.texts, strict=True)
                if text in own and not isinstance(own[text], Failure)
            ],
            fields=self.field,
            subject=[self.question.identity, *self.texts],
            doubts=[*doubts, self.certified.doubt() if self.certified else ""],
            guarantee=guarantee,
            remarks=[
                *self._score(),
                *self.fixed.borrowed(self.query),
                *(self.revision.remarks(self.texts) if self.revision else ()),
                *labelling.remarks(
                    [text for index, text in enumerate(self.texts) if index not in self.fixed_values]
                ),
            ],
            shown=[Answers(results), Assurance(guarantee)],
        )

    def _results(self) -> Results:
        others = self.certified.guessed if self.certified else self.revision.carried if self.revision else {}
        results = self.labelling.results(self.records, self.texts, others)
        if self.certified or self.revision or self.fixed_values:
            other = "classifier" if self.certified else "carried"
            results.labelled_by = [other if text in others else "model" for text in self.texts]
            for index, value in self.fixed_values.items():
                results[index] = value
                results.labelled_by[index] = "fix"
            results.blank = [index for index in results.blank if index not in self.fixed_values]
        return results

    def _summary(self, results: Results, values: list[Any]) -> str:
        facts = [f"{results.tally()} in {self.labelling.model.spent()}"]
        if duplicates := sum(map(bool, self.texts)) - len(set(self.texts) - {""}):
            facts.append(f"{count(duplicates, 'duplicate')} asked once")
        if self.labelling.remembered:
            facts.append(f"{self.labelling.remembered:,} known from before (fresh=True asks anew)")
        counts = Counter(label for value in values for label in self.question.labels_in(value))
        labels = ", ".join(f"{label} {times:,}" for label, times in counts.most_common())
        return sentences(
            f"{', '.join(facts)}.",
            f"Labels: {brief(labels, 300)}." if self.question.labels and labels else "",
            self.certified.why_all_were_asked() if self.certified else "",
        )

    def _fixes(self) -> list[Fix]:
        """Those of the results that are revised stand too. One whose label is gone needs a new fix, like any other."""
        fixes = fixes_in(self.fixes, self.field)
        earlier = self.revise
        if earlier is None or not earlier.labelled_by:
            return fixes
        answers = zip(earlier.inputs, earlier, earlier.labelled_by, strict=True)
        return fixes_in([(record, value) for record, value, by in answers if by == "fix"], self.field) + fixes

    def _score(self) -> list[str]:
        examples = set(self.question.example_texts)
        pairs = [
            (self.labelling.values[self.texts[index]], value)
            for index, value in self.fixed_values.items()
            if self.texts[index] and self.texts[index] not in examples
        ]
        scores = [self.question.agree(own, value) for own, value in pairs if not isinstance(own, Failure)]
        return score(sum(scores), len(scores), len(self.fixed_values))

    def _check_accuracy(self) -> None:
        if self.accuracy is None:
            return
        if not isinstance(self.accuracy, float) or not _LEAST_ACCURACY <= self.accuracy < 1:
            raise BadInput(
                f"accuracy is a share from {_LEAST_ACCURACY} to below 1, such as 0.95, not {self.accuracy!r}. "
                "Without it, the sub-model labels every record."
            )
        if len(self.question.labels or ()) < 2:
            raise BadInput(
                "accuracy= needs labels=, at least two, as a classifier can only choose among labels."
            )
        if self.revise is not None:
            raise BadInput(
                "Pass accuracy or revise, not both: a classifier is not certified on carried labels."
            )
