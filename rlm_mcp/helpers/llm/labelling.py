"""An answer to one question for each of many texts.

What is remembered is free. The rest goes in the smallest packs that end the job in two rounds, beside the samples of
the check. If those show harm, it is read again at the size that held. Each answer is stored with its basis.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rlm_mcp.clipping import brief
from rlm_mcp.formatting import count
from rlm_mcp.helpers.core.digest import digest
from rlm_mcp.helpers.core.results import Results, _Task
from rlm_mcp.helpers.core.values import text_of, to_json
from rlm_mcp.helpers.llm.asking import MARGIN
from rlm_mcp.helpers.llm.calls import Model
from rlm_mcp.helpers.llm.check import CheckResult, Draws, read_and_check
from rlm_mcp.helpers.llm.label_check import LabelReadings
from rlm_mcp.helpers.llm.memory import Memory
from rlm_mcp.helpers.llm.pack_sizes import CAREFUL, LARGEST, PackSizes
from rlm_mcp.helpers.llm.packing import Packer, answered
from rlm_mcp.helpers.llm.plan import Plan, Unaffordable
from rlm_mcp.helpers.llm.prompts import Prompt
from rlm_mcp.helpers.llm.question import Question
from rlm_mcp.helpers.llm.takeover import EarlierAnswers

# The first wave shows harm before most of a very large job is paid for.
_PACKS_IN_THE_FIRST_WAVE = 100
# With fewer records than this for each label, it is no surprise that a label goes unused.
_RECORDS_PER_LABEL = 10
# Where the other labels cover everything, these rightly go unused.
_CATCH_ALLS = ("other", "none", "unknown")


@dataclass(frozen=True)
class Basis:
    """How some answers were got, and what their check showed."""

    size: int
    is_checked: bool = False
    compared: int = 0
    agreed: int = 0
    setback: str = ""
    doubt: str = ""

    @property
    def key(self) -> str:
        return digest([to_json(asdict(self))], 12)


class Labelling:
    def __init__(
        self, question: Question, model: Model, pack: int | None = None, is_judge: bool = False
    ) -> None:
        """A given `pack` is used unchecked. A judge should be at its best, so its packs stay small."""
        self.question = question
        self.model = model
        self.values: dict[str, Any] = {}
        """By text, an answer or a Failure."""
        self.remembered = 0
        self.earlier = EarlierAnswers(question, model)
        self._pack = pack
        self._checks_stored = not pack
        self._packer = Packer(question, model)
        self.sizes = PackSizes(self._packer, is_judge)
        self._memory = Memory(model, question.identity)
        self._keys: dict[str, str] = {}
        self._bases: dict[str, Basis] = {}

    def texts_of(self, records: Sequence[Any], positions: Sequence[int] | None = None) -> list[str]:
        """What the model is shown of each record, or of those at `positions`. A blank one has an empty text."""
        positions = range(len(records)) if positions is None else positions
        texts = [text_of(records[index], self.question.field, index) for index in positions]
        self.earlier.note_texts((records[index] for index in positions), texts)
        return texts

    def plan(self, texts: Sequence[str]) -> Plan:
        plan = self.plan_of_rounds([texts])
        if not self._pack and (size := self.sizes.choose(self.unknown(texts))) > 1:
            plan.basis = (
                f"{size} records a call, with a check. It takes more only if that is unclear or shows harm"
            )
        return plan

    def plan_of_rounds(self, rounds: Sequence[Sequence[str]]) -> Plan:
        """For a `label` of each in turn, which keeps to it.

        Where the budget is short, packs grow, and then stored answers go unchecked, with a doubt.
        """
        while True:
            plan = self.model.price(*map(self.prompts, rounds), margin=0 if self._pack else MARGIN)
            if plan.fits or self._pack:
                return plan
            if not self.sizes.enlarge(self.unknown(rounds[0])):
                if not self._unchecked(rounds[0]):
                    return plan
                self._checks_stored = False

    def prompts(self, texts: Sequence[str]) -> list[Prompt]:
        """What `label` sends to a model that holds up."""
        prompts = []
        if unchecked := self._unchecked(texts):
            readings, first, _ = self._readings_of_stored(unchecked)
            prompts += readings.prompts(first)
        for wave in self._waves(self.unknown(texts)):
            readings, first, _ = self._readings_of_new(wave, self._pack)
            prompts += readings.prompts(first)
        return prompts

    def label(self, texts: Sequence[str]) -> None:
        """Give each text an answer or a Failure in `values`."""
        has_harmed = self.check_stored(texts)
        while unknown := self.unknown(texts):
            if has_harmed and not (rest := self.plan(texts)).fits:
                raise Unaffordable(
                    f"This model holds up only to {count(self.sizes.limit, 'record')} a call.", rest
                )
            self.model.purpose = f" for {count(len(unknown), 'record')}"
            has_harmed = self._read(*self._readings_of_new(self._waves(unknown)[0], self._pack))

    def label_unchecked(self, texts: Sequence[str]) -> None:
        """In the largest packs, for a job of many small steps, which calls `check_stored` when they are done."""
        if unknown := self.unknown(texts):
            self._read(*self._readings_of_new(unknown, self._pack or self.sizes.largest(unknown)))

    def check_stored(self, texts: Sequence[str]) -> bool:
        """Check the answers that no check has seen. Returns whether it showed harm, so that they are unknown again."""
        unchecked = self._unchecked(texts)
        self.model.purpose = " to check earlier answers"
        if not unchecked:
            return False
        readings, first, larger = self._readings_of_stored(unchecked)
        # A fifth of a very few is no sample.
        return len(first) > 1 and self._read(readings, first, larger)

    def unknown(self, texts: Sequence[str]) -> list[str]:
        """In a random order that is the same next time, so that its start is a sample of the whole."""
        self._recall([text for text in dict.fromkeys(texts) if text and text not in self._keys])
        return sorted(
            {text for text in texts if text and text not in self.values}, key=self._keys.__getitem__
        )

    def results(
        self, records: Sequence[Any], texts: Sequence[str], others: dict[str, Any] | None = None
    ) -> Results:
        """As llm_map gives them. `others` has the values of texts that the model was not asked about."""
        values = {"": None, **(others or {}), **self.values}
        task = _Task("llm_map", self.question.query, self.question.arguments(), self.model.name)
        results = Results((values[text] for text in texts), records, task)
        results.blank = [index for index, text in enumerate(texts) if not text]
        return results

    def doubts(self, texts: Sequence[str], offers_pack: bool = False) -> list[str]:
        """What the checks on these answers could not rule out, whenever they were made.

        With `offers_pack`, for a helper that takes that argument, each names the size that would mend it.
        """
        bases = self._bases_of(texts)
        sizes = {basis.doubt: basis.size for basis in bases if basis.doubt}
        unchecked = max(
            (basis.size for basis in bases if not basis.is_checked and not basis.doubt), default=0
        )
        if unchecked > max(self._pack or 0, CAREFUL):
            sizes[f"Some answers came from packs of up to {unchecked}, which nothing has checked."] = (
                unchecked
            )
        return [
            doubt + f" To mend it: pack={CAREFUL if size > CAREFUL else 1}, fresh=True." * offers_pack
            for doubt, size in sizes.items()
        ]

    def unused_labels(self, texts: Sequence[str], values: Sequence[Any]) -> list[str]:
        """A doubt if there are any. No sample shows what happens to a case that it does not hold."""
        labels = self.question.labels or []
        used = {label for value in values for label in self.question.labels_in(value)}
        is_packed = any(basis.size > 1 for basis in self._bases_of(texts))
        mend = "To mend it: look at a few, and try llm_map on likely cases, with examples= or with pack=1, fresh=True."
        if len(labels) > 1 and len(used) == 1 and len(values) >= _RECORDS_PER_LABEL:
            return [f"All records got one label{', and packs can hide rare cases' * is_packed}. {mend}"]
        unused = [
            to_json(label)
            for label in labels
            if to_json(label) not in used and str(label).casefold() not in _CATCH_ALLS
        ]
        if unused and is_packed and len(values) >= _RECORDS_PER_LABEL * len(labels):
            return [f"No record got {brief(', '.join(unused), 120)}, and packs can hide rare cases. {mend}"]
        return []

    def remarks(self, texts: Sequence[str]) -> list[str]:
        bases = self._bases_of(texts)
        remarks = list(dict.fromkeys(basis.setback for basis in bases if basis.setback))
        if blank := texts.count(""):
            remarks.append(f"{count(blank, 'blank record')} not asked, and not counted.")
        size = max((basis.size for basis in bases), default=1)
        if compared := sum(basis.compared for basis in bases):
            remarks.append(
                f"Read in packs of up to {size}. Of {compared:,} read again in smaller ones, "
                f"{sum(basis.agreed for basis in bases):,} kept their answer; such a sample cannot rule out a few misses."
            )
        elif size > 1:
            remarks.append(f"Read in packs of up to {size}, with no second reading.")
        return remarks

    def _waves(self, unknown: list[str]) -> list[list[str]]:
        first = _PACKS_IN_THE_FIRST_WAVE * LARGEST
        return [wave for wave in (unknown[:first], unknown[first:]) if wave]

    def _readings_of_new(self, texts: list[str], pack: int | None) -> tuple[LabelReadings, Draws, Draws]:
        first, larger = (
            ({pack: len(texts)}, {}) if pack else self.sizes.draws(texts, self.sizes.choose(texts))
        )
        return LabelReadings(self._packer, texts, larger), first, larger

    def _readings_of_stored(self, texts: list[str]) -> tuple[LabelReadings, Draws, Draws]:
        size = max(self._bases[text].size for text in texts)
        first, larger = self.sizes.draws(texts, size, are_taken_over=self.earlier.has_found)
        readings = LabelReadings(self._packer, texts, larger)
        readings.values[size] = {text: self.values[text] for text in texts}
        return readings, first, larger

    def _read(self, readings: LabelReadings, first: Draws, larger: Draws) -> bool:
        """Keep what was read at sizes that held, the smallest first. Returns whether a larger size did harm."""
        check = read_and_check(self.model, readings, first, larger)
        held = [size for size in first if size <= check.size]
        basis = self._basis(readings, held, check, tried=max(first))
        self.sizes.remember(check, basis.compared)
        kept = dict(readings.values.get(held[0], {}))
        # A check that is taken up again needs the bulk's own answers.
        for size in held[1:] if basis.is_checked else reversed(held):
            kept |= answered(readings.values.get(size, {}))
        for text in readings.texts:
            self.values.pop(text, None)
            self._bases.pop(text, None)
        self.values |= kept
        self._bases |= dict.fromkeys(answered(kept), basis)
        key = basis.key
        stored = {self._keys[text]: [value, key] for text, value in answered(kept).items()}
        self._memory.put_many({key: asdict(basis), **stored})
        return bool(check.harm)

    def _basis(self, readings: LabelReadings, held: list[int], check: CheckResult, tried: int) -> Basis:
        """Answers whose check did not run to its end stay unchecked, so that the next call takes it up again."""
        size = held[0]
        setback = (
            check.harm
            and f"Packs of {tried} {check.harm} in a sample, so those records were read again, {size} a call."
        )
        if len(held) == 1:
            size = min(size, len(readings.texts))
            return Basis(size, size == 1 or (size <= CAREFUL and not self._pack), setback=setback)
        pairs = readings.pairs(*held[:2])
        doubt = ""
        if check.suspicion:
            doubt = f"In a sample, packs of {size} {check.suspicion}, which may be more than chance."
        elif unproven := readings.unproven(*held[:2]):
            labels = brief(", ".join(unproven), 120)
            doubt = f"The count of {labels} may be low: the sample could not rule out that packs of {size} overlook half of them."
        agreed = sum(self.question.agree(*pair) for pair in pairs.values())
        is_checked = bool(pairs) and self.model.halt is None
        return Basis(size, is_checked, len(pairs), agreed, setback, doubt)

    def _unchecked(self, texts: Sequence[str]) -> list[str]:
        self.unknown(texts)
        bases = self._bases if self._checks_stored else {}
        return sorted(
            {text for text in texts if text in bases and not bases[text].is_checked},
            key=self._keys.__getitem__,
        )

    def _bases_of(self, texts: Sequence[str]) -> list[Basis]:
        by_identity = {id(basis): basis for basis in map(self._bases.get, texts) if basis}
        return list(dict.fromkeys(by_identity.values()))

    def _recall(self, texts: list[str]) -> None:
        keys = {text: digest([text]) for text in texts}
        self._keys |= keys
        stored = self._memory.get_many(list(keys.values()))
        bases = {
            key: Basis(**fields)
            for key, fields in self._memory.get_many(list({key for _, key in stored.values()})).items()
        }
        earlier = self.earlier.recall({text: key for text, key in keys.items() if key not in stored})
        unknown_basis = Basis(min(len(stored) + len(earlier), LARGEST))
        for text, key in keys.items():
            if key in stored or text in earlier:
                self.values[text], basis_key = stored.get(key) or (earlier[text], "")
                self._bases[text] = bases.get(basis_key, unknown_basis)
                self.remembered += 1
