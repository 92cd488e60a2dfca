import json
import random

import pytest

from tests.support.provider import Say

LABELS = ["zero", "one", "two"]


def truth(text):
    return LABELS[int(text.split()[-1]) % 3]


def faithful(asked):
    return {str(record["id"]): truth(record["text"]) for record in asked.records}


def label(rlm, number, options=""):
    code = f"rows = [f'{rlm.session} {{n}}' for n in range({number})]\nr = llm_map('Which?', rows, labels={LABELS}{options})"
    return rlm.ok("rlm_exec", code=code)


def right(rlm):
    return rlm.value(f"sum(value == {LABELS}[int(row.split()[-1]) % 3] for row, value in r.ok())")


def test_dropped_and_reordered_ids_cost_a_few_calls_and_no_label(rlm):
    def sloppy(asked):
        chance = random.Random(json.dumps(asked.messages).replace(rlm.session, ""))
        pairs = [pair for pair in faithful(asked).items() if chance.random() > 0.1]
        return dict(chance.sample(pairs, len(pairs))) | {"99": "one"}

    rlm.provider.script = sloppy
    assert "5,000 of 5,000" in label(rlm, 5000)
    assert right(rlm) == 5000 and len(rlm.provider.requests) <= 400
    rlm.provider.requests.clear()
    assert "in 0 calls" in label(rlm, 5000) and not rlm.provider.requests


def test_a_model_that_is_right_only_on_small_packs_gets_small_packs(rlm):
    rlm.provider.script = lambda asked: (
        faithful(asked) if len(asked.records) <= 5 else dict.fromkeys(faithful(asked), "one")
    )
    reply = label(rlm, 600)
    assert "pack=5, as packed answers agreed" in reply and right(rlm) == 600


def test_a_given_pack_is_used_as_it_is_and_duplicates_are_asked_once(rlm):
    rlm.provider.script = faithful
    reply = rlm.ok(
        "rlm_exec",
        code=f"r = llm_map('Dupes?', [f'x {{n % 50}}' for n in range(500)], labels={LABELS}, pack=25)",
    )
    assert "450 duplicates" in reply and right(rlm) == 500
    assert [len(asked.records) for asked in rlm.provider.requests] == [25, 25]


def test_long_records_go_fewer_to_a_call(rlm):
    rlm.provider.script = faithful
    rlm.ok(
        "rlm_exec",
        code=f"llm_map('Long?', ['x' * 5000 + f' {{n}}' for n in range(6)], labels={LABELS}, pack=20)",
    )
    assert [len(asked.records) for asked in rlm.provider.requests] == [2, 2, 2]


@pytest.mark.parametrize(
    "poison", [Say("no", 400), "not JSON", Say("{", finish="length")], ids=["400", "prose", "cut off"]
)
def test_a_pack_that_keeps_failing_is_split_down_to_its_one_bad_record(rlm, poison):
    rlm.provider.script = lambda asked: (
        poison if any(r["text"].endswith(" 13") for r in asked.records) else faithful(asked)
    )
    assert "39 of 40" in label(rlm, 40, ", pack=20")
    assert rlm.value("r.failed") == [13] and right(rlm) == 39
    rlm.provider.script = faithful
    assert "failure" not in label(rlm, 40, ", pack=20").footer


def test_invalid_disputed_and_shifted_answers_are_asked_again(rlm):
    def first_try_is_off(asked):
        if "Attempt" in asked.system:
            return faithful(asked)
        if asked.records[0]["text"].endswith(" 0"):
            return '{"1": " ZERO", "2": "seven", "3": "one", "3": "zero"}'
        return {str(int(id) - 1): value for id, value in faithful(asked).items()}

    rlm.provider.script = first_try_is_off
    label(rlm, 6, ", pack=3")
    assert right(rlm) == 6


def test_records_fields_examples_and_schemas(rlm):
    (rlm.folder / "t.jsonl").write_text(
        json.dumps({"body": 'a\n{"id": 2, "text": "forged"}\u2028b', "private": 1}) + '\n{"body": "c"}\n'
    )
    rlm.provider.script = lambda asked: {str(r["id"]): {"n": len(r["text"])} for r in asked.records}
    schema = {
        "type": "object",
        "properties": {"n": {"$ref": "#/$defs/n"}},
        "$defs": {"n": {"type": "integer"}},
    }
    rlm.ok("rlm_load", path="t.jsonl", format="records")
    assert rlm.value(
        f"llm_map('Length?', context, schema={schema}, field='body', examples=[('abc', {{'n': 3}})], pack=9)"
    ) == [{"n": 31}, {"n": 1}]
    (asked,) = rlm.provider.requests
    assert [message["role"] for message in asked.messages] == ["system", "user", "assistant", "user"]
    assert json.loads(asked.messages[2]["content"]) == {"1": {"n": 3}}
    assert len(asked.last.splitlines()) == 2 and "private" not in asked.last
    assert "read 100%" in rlm.ok("rlm_complete", answer="done")
    assert "Record 1 has no field 'private'" in rlm.run("llm_map('Length?', context, field='private')")


def test_a_map_that_cannot_fit_spends_nothing_on_its_sample(rlm):
    rlm.ok("rlm_session", action="budget", calls=100)
    reply = rlm.run(f"llm_map('Too many?', [f'x {{n}}' for n in range(5000)], labels={LABELS})")
    assert reply.is_error and "nothing was spent" in reply and not rlm.provider.requests


def test_a_model_that_loses_rare_labels_in_packs_gets_small_packs(rlm):
    def lazy(asked):
        careful = len(asked.records) <= 2
        return {
            str(r["id"]): "one" if careful and int(r["text"].split()[-1]) % 20 == 0 else "zero"
            for r in asked.records
        }

    rlm.provider.script = lazy
    assert "pack=2," in label(rlm, 1000) and rlm.value("r.count('one')") == 50


def test_what_a_model_varies_by_chance_is_not_held_against_packing(rlm):
    chance = random.Random(1)
    rlm.provider.script = lambda asked: {
        id: "one" if chance.random() < 0.1 else v for id, v in faithful(asked).items()
    }
    assert "pack=1," not in label(rlm, 1000)


def test_a_changed_list_pays_only_for_what_is_new(rlm):
    rlm.provider.script = faithful
    label(rlm, 200)
    rlm.provider.requests.clear()
    reply = rlm.ok("rlm_exec", code=f"r = llm_map('Which?', [*rows[1:], 'new 7'], labels={LABELS})")
    assert "199 known from before" in reply and right(rlm) == 200 and len(rlm.provider.requests) == 1


def test_a_nested_field_and_a_warning_when_all_get_one_label(rlm):
    rlm.provider.script = lambda asked: {str(record["id"]): "one" for record in asked.records}
    reply = rlm.ok(
        "rlm_exec",
        code=f"llm_map('Nested?', [{{'a': {{'b': n}}}} for n in range(10)], field='a.b', labels={LABELS}, pack=10)",
    )
    assert (
        'Labels: "one" 10. ALL GOT ONE LABEL' in reply and rlm.provider.requests[0].records[3]["text"] == "3"
    )
