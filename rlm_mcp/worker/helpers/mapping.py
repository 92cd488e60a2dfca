"""`llm_map`: a label or a value for every record."""

import math
import random
import re
from collections.abc import Mapping
from typing import Any

from rlm_mcp.clipping import brief, count
from rlm_mcp.errors import BadInput, OverBudget
from rlm_mcp.worker.helpers.asking import check_query
from rlm_mcp.worker.helpers.calls import Model, account_for
from rlm_mcp.worker.helpers.packing import Packer
from rlm_mcp.worker.helpers.prompts import items_of, to_json
from rlm_mcp.worker.helpers.structured import Invalid, Schema
from rlm_mcp.worker.results import Failure, Results, _Task
from rlm_mcp.worker.state import note, public

_PACK_SIZES = (20, 10, 5, 2)
_LEAST_AGREEMENT = 0.95


@public
def llm_map(
    query: str,
    records: Any,
    *,
    labels: Any = None,
    schema: Any = None,
    field: str | None = None,
    examples: Any = (),
    pack: int | None = None,
    model: str = "fast",
    fresh: bool = False,
) -> Results:
    """One of `labels` (a list, or {label: meaning}), or a value that meets `schema`, for every record.

    `field` sends one key of each dict. `examples` are (record, answer) pairs. `pack` is the number of
    records a call; without it, a sample shows how many this model can take.
    """
    if pack is not None and (not isinstance(pack, int) or pack < 1):
        raise BadInput(f"pack must be a whole number of at least 1, not {pack!r}.")
    records, checker = items_of(records), _value_schema(labels, schema)
    texts = [_text_of(record, field, index) for index, record in enumerate(records)]
    examples = list(examples.items() if isinstance(examples, Mapping) else examples)
    meanings = (
        "".join(f"\n{label}: {meaning}" for label, meaning in labels.items())
        if isinstance(labels, Mapping)
        else ""
    )
    packer = Packer(
        check_query(query) + meanings, checker, _examples(examples, field, checker), Model(model, fresh)
    )

    distinct = list(dict.fromkeys(texts))
    size, reason = (pack, "as given") if pack else _choose_size(packer, distinct)
    packer.answer([text for text in distinct if text not in packer.answers], size)

    kept_labels = (
        dict(labels) if isinstance(labels, Mapping) else checker.json["enum"] if labels is not None else None
    )
    options = {"labels": kept_labels, "schema": schema, "field": field, "examples": examples}
    results = Results(
        (packer.answers[text] for text in texts), records, _Task("llm_map", query, options, packer.model.name)
    )
    for record, value in zip(records, results, strict=True):
        account_for(query, record, value)
    repeats = (
        f", {count(len(texts) - len(distinct), 'duplicate')} asked once" if len(distinct) < len(texts) else ""
    )
    cached = f" and {packer.cached:,} from the cache" if packer.cached else ""
    note(
        f"llm_map: {len(results) - len(results.failed):,} of {len(results):,} answered in "
        f"{count(packer.calls, 'call')}{cached}{repeats}. pack={size}, {reason}.{results.trouble()}"
    )
    return results


def _value_schema(labels: Any, schema: Any) -> Schema:
    if labels is None:
        return Schema(schema or {"type": "string", "minLength": 1})
    if schema:
        raise BadInput("Pass labels or schema, not both.")
    if isinstance(labels, str) or not (
        names := sorted(labels, key=repr) if isinstance(labels, set) else list(labels)
    ):
        raise BadInput('labels must be a list, such as ["bug", "billing", "other"], or {label: meaning}.')
    return Schema({**({"type": "string"} if all(isinstance(n, str) for n in names) else {}), "enum": names})


def _text_of(record: Any, field: str | None, index: int) -> str:
    if field is not None:
        if not isinstance(record, Mapping) or field not in record:
            has = (
                f"its keys are {brief(repr(list(record)))}"
                if isinstance(record, Mapping)
                else "it is no dict"
            )
            raise BadInput(f"Record {index} has no field {field!r}: {has}. Nothing was sent.")
        record = record[field]
    return record if isinstance(record, str) else to_json(record)


def _examples(examples: list[Any], field: str | None, schema: Schema) -> list[tuple[str, Any]]:
    if not all(isinstance(example, tuple | list) and len(example) == 2 for example in examples):
        raise BadInput("examples must be (record, answer) pairs.")
    try:
        return [
            (_text_of(record, field if isinstance(record, Mapping) else None, index), schema.check(value))
            for index, (record, value) in enumerate(examples)
        ]
    except Invalid as problem:
        raise BadInput(f"An example's answer is not one that the model may give: {problem}.") from None


def _choose_size(packer: Packer, texts: list[str]) -> tuple[int, str]:
    """The largest pack whose answers agree with those given one at a time. Valid JSON does not show that."""
    sample = random.Random(0).sample(texts, min(len(texts), 40 if len(texts) >= 1000 else 20))
    if len(sample) == len(texts) or len(packer.packs(texts, _PACK_SIZES[0])) == len(texts):
        return 1, "as the records are few or long"
    singles = [packer.prompt([text]) for text in sample]
    if packer.model.calls_needed(singles):
        # Refuse now, if even the cheapest plan cannot fit, rather than after paying for the sample.
        packer.model.calls_needed([*singles, *map(packer.prompt, packer.packs(texts, _PACK_SIZES[0]))])
    packer.answer(sample, 1)
    alone = {text: packer.answers[text] for text in sample if not isinstance(packer.answers[text], Failure)}
    if not alone and packer.halt is None:
        first = packer.answers[sample[0]]
        packer.halt = Failure(first.kind, f"Not sent, as a whole sample failed. {first.message}", final=True)

    trials = []
    for size in _PACK_SIZES:
        packs = packer.packs(list(alone), size)
        if packer.halt is not None or len(packs) == len(alone):
            break
        try:
            packed = {
                text: value for _, values, _ in packer.ask_once(packs) for text, value in values.items()
            }
        except OverBudget as error:
            packer.halt = Failure("budget", str(error), final=True)
            break
        answered = {text: value for text, value in packed.items() if not isinstance(value, Failure)}
        agreed = sum(_agree(alone[text], value) for text, value in answered.items())
        trials.append(f"{agreed} of {len(answered)} at {(largest := max(map(len, packs)))} a call")
        if 2 * len(answered) >= len(alone) and agreed >= _LEAST_AGREEMENT * len(answered):
            return largest, f"as packed answers agreed with single ones on a sample: {', '.join(trials)}"
    if not trials:
        return 1, "as no packed call could be compared"
    return 1, f"as packed answers did not agree with single ones on a sample: {', '.join(trials)}"


def _agree(alone: Any, packed: Any) -> bool:
    """Labels and counts must be equal. Scores and prose never are, so they need only be near."""
    if isinstance(alone, dict) and isinstance(packed, dict):
        return all(_agree(value, packed.get(key)) for key, value in alone.items())
    if isinstance(alone, float) and isinstance(packed, int | float):
        return math.isclose(alone, packed, rel_tol=0.1)
    if isinstance(alone, str | list) and isinstance(packed, str | list):
        first, second = (set(re.findall(r"\w+", to_json(value).casefold())) for value in (alone, packed))
        if len(first) > 6:
            return len(first & second) >= 0.3 * len(first | second)
        return first == second and (bool(first) or alone == packed)
    return bool(alone == packed)
