"""llm_map's counts are right or doubted, in few calls. Each test has a model's name of its own."""

import json
import random
import re

import pytest

from tests.analysis.models import by_record, numbers_in, schema_of
from tests.evidence.models import labeller, overlooking
from tests.evidence.receipts import complete
from tests.support.server import wait_until

MANY = [f"a_label_of_some_size_{number}" for number in range(77)]
FEW = ["zero", "one", "two"]


def prepare(rlm, number, labels):
    """One-line messages of 60 characters."""
    rlm.ok(
        "rlm_exec",
        code=f"labels = {labels}\nrows = [f'a customer writes {{n}}'.rjust(60, 'x') for n in range({number})]",
    )


def label(rlm, query="Which?", records="rows"):
    rlm.provider.requests.clear()
    return rlm.ok("rlm_exec", code=f"r = llm_map({query!r}, {records}, labels=labels)")


def wrong(rlm):
    return rlm.value(
        "sum(value != labels[int(row.split()[-1]) % len(labels)] for row, value in zip(r.inputs, r))"
    )


def sizes(rlm):
    return [len(asked.records) for asked in rlm.provider.requests]


def readings(rlm):
    return sum(sizes(rlm))


def test_ten_thousand_messages_with_77_labels_fit_half_a_days_calls_and_their_plan(new_model):
    rlm = new_model
    rlm.provider.script = labeller(MANY)
    prepare(rlm, 10_000, MANY)
    plan = rlm.value("vars(llm_map('Which?', rows, labels=labels, plan=True))")
    assert not rlm.provider.requests
    rlm.ok("rlm_session", action="budget", calls=plan["calls"])
    label(rlm)
    assert rlm.value("r.failed") == [] and wrong(rlm) == 0
    assert 0.9 * plan["calls"] <= len(sizes(rlm)) <= plan["calls"] <= 150
    assert 0.75 * plan["tokens"] <= rlm.value("usage().tokens") <= plan["tokens"]
    assert not complete(rlm)["doubts"]


@pytest.mark.parametrize(("records", "rounds"), [(130, 1), (400, 1), (4000, 2)])
def test_a_model_that_holds_up_gets_one_batch_of_a_round_or_two(new_model, records, rounds):
    rlm = new_model
    rlm.provider.script = labeller(FEW)
    prepare(rlm, records, FEW)
    assert rlm.value("llm_map('Which?', rows, labels=labels, plan=True).rounds") == rounds
    label(rlm)
    assert wrong(rlm) == 0 and len(sizes(rlm)) <= 32 * rounds
    assert all(asked.body["max_tokens"] < 3000 for asked in rlm.provider.requests)


@pytest.mark.parametrize(
    ("labels", "records", "noise"), [(MANY, 10_000, 0.1), (FEW, 3000, 0.05), (FEW, 300, 0.03)]
)
def test_a_model_that_merely_wavers_raises_no_doubt_and_is_not_asked_all_over(
    new_model, labels, records, noise
):
    rlm = new_model
    rlm.provider.script = labeller(labels, noise=noise)
    prepare(rlm, records, labels)
    label(rlm)
    assert readings(rlm) <= 1.3 * records and len(sizes(rlm)) <= 150
    assert not complete(rlm)["doubts"]


@pytest.mark.parametrize(("records", "right_on"), [(6000, 170), (2000, 30), (100, 5), (100, 1)])
def test_a_model_that_tires_within_a_pack_is_asked_again_at_a_size_that_holds(new_model, records, right_on):
    rlm = new_model
    rlm.provider.script = labeller(FEW, right_on)
    prepare(rlm, records, FEW)
    label(rlm)
    assert wrong(rlm) == 0
    assert "read again" in complete(rlm)["remarks"][0]
    label(rlm, "Another question?")
    assert wrong(rlm) == 0 and max(sizes(rlm)) <= right_on


def test_a_rare_label_that_large_packs_halve_is_counted_in_full(new_model):
    rlm = new_model
    rlm.provider.script = overlooking(0.5)
    prepare(rlm, 0, ["fraud", "routine"])
    label(rlm, records="[f'ticket {n}' for n in range(5000)]")
    assert rlm.value("r.count('fraud')") == 152


def test_an_estimate_is_right_or_has_no_guarantee(new_model):
    rlm = new_model
    rlm.provider.script = overlooking(0.5)
    prepare(rlm, 5000, ["fraud", "routine"])
    _, low, high = rlm.value("llm_estimate('Which?', rows, labels=labels)['fraud']")
    receipt = complete(rlm)
    assert low <= 152 <= high or (receipt["doubts"] and not receipt["guarantees"])


def test_a_doubt_is_stored_with_the_answers(new_model):
    rlm = new_model
    rlm.provider.script = lambda asked: by_record(asked, lambda text: FEW[numbers_in(text)[0] < 3])
    prepare(rlm, 2000, FEW[:2])
    label(rlm)
    (doubt,) = complete(rlm)["doubts"]
    assert '"one" may be low' in doubt and doubt.endswith("pack=20, fresh=True.")
    label(rlm)
    assert not rlm.provider.requests and complete(rlm)["doubts"] == [doubt]
    rlm.ok("rlm_exec", code="r = llm_map('Which?', rows, labels=labels, pack=20, fresh=True)")
    receipt = complete(rlm)
    assert not receipt["doubts"] and not receipt["earlier_doubts"]


def test_a_helper_that_takes_no_pack_passes_the_doubt_on_and_does_not_advise_one(new_model):
    rlm = new_model
    rlm.provider.script = lambda asked: by_record(asked, lambda text: FEW[numbers_in(text)[0] < 3])
    prepare(rlm, 2000, FEW[:2])
    label(rlm)
    reply = rlm.ok("rlm_exec", code="llm_estimate('Which?', rows, labels=labels)")
    assert '"one" may be low' in reply and "pack=20" not in reply


@pytest.mark.parametrize("share", [0, 0.9])
def test_answers_from_a_given_pack_are_checked_before_a_default_call_takes_them(new_model, share):
    rlm = new_model
    rlm.provider.script = overlooking(share)
    prepare(rlm, 3300, ["fraud", "routine"])
    rlm.ok("rlm_exec", code="llm_map('Which?', rows, labels=labels, pack=200)")
    label(rlm)
    assert rlm.value("r.count('fraud')") == 100
    assert share or readings(rlm) <= 3300 / 5
    label(rlm)
    assert not rlm.provider.requests


def test_a_job_sends_a_handful_of_schemas_however_long_its_records_and_however_many_retries(new_model):
    rlm = new_model
    faithful = labeller(FEW)

    def sloppy(asked):
        chance = random.Random(json.dumps(asked.messages))
        return {id: answer for id, answer in faithful(asked).items() if chance.random() > 0.05}

    rlm.provider.script = sloppy
    prepare(rlm, 0, FEW)
    label(rlm, records="['x' * (n * n % 61) ** 2 + f' {n}' for n in range(900)]")
    assert wrong(rlm) == 0
    assert len({json.dumps(schema_of(asked)) for asked in rlm.provider.requests}) <= 7


def test_one_question_that_cannot_be_packed_does_not_get_the_next_refused(new_model):
    rlm = new_model
    rlm.provider.script = labeller(FEW, right_on=1)
    prepare(rlm, 3000, FEW)
    label(rlm, "A hard one?", "rows[:30]")
    assert rlm.value("llm_map('A hard one?', rows, labels=labels, plan=True).calls") > 2900
    assert rlm.value("llm_map('An easy one?', rows, labels=labels, plan=True).calls") < 100


def lazy(every, careful_up_to):
    def script(asked):
        careful = len(asked.records) <= careful_up_to
        return {
            str(r["id"]): "one" if careful and int(r["text"].split()[-1]) % every == 0 else "zero"
            for r in asked.records
        }

    return script


def test_rare_cases_that_no_sample_held_leave_a_doubt_in_the_receipt(new_model):
    rlm = new_model
    rlm.provider.script = lazy(every=500, careful_up_to=2)
    prepare(rlm, 2000, ["zero", "one"])
    label(rlm, "Is it fraud?")
    assert rlm.value("r.count('one')") == 0
    assert "Is it fraud?" in rlm.ok("rlm_complete", answer="There is none.")


def test_trying_a_prompt_takes_one_call_once_the_model_is_known_to_pack(new_model):
    rlm = new_model
    rlm.provider.script = labeller(FEW)
    prepare(rlm, 200, FEW)
    label(rlm)
    label(rlm, "Another wording?", "rows[:20]")
    assert sizes(rlm) == [20] and wrong(rlm) == 0


def test_a_job_that_does_not_fit_is_refused_unspent_with_ways_that_run(new_model):
    rlm = new_model
    rlm.provider.script = labeller(FEW)
    prepare(rlm, 15_000, FEW)
    rlm.ok("rlm_session", action="budget", calls=70)
    assert rlm.value("llm_map('Which?', rows, labels=labels, plan=True).fits") is False
    reply = rlm.run("llm_map('Which?', rows[:-1], labels=labels)")
    assert reply.is_error and not rlm.provider.requests
    certified, sample, first = re.findall(r"(?m)^ +(result = .*)", reply.text)
    for way in (certified, first):
        rlm.ok("rlm_exec", code=way.replace(")  #", ", plan=True)  #"))
        assert rlm.value("result.fits")
    rlm.ok("rlm_exec", code=sample)
    assert rlm.value("result.failed") == [] and rlm.value("len(result)") > 4000


def test_a_check_that_shows_that_the_rest_cannot_fit_stops_the_job_and_informs_the_next_plan(new_model):
    rlm = new_model
    rlm.provider.script = labeller(FEW, right_on=30)
    prepare(rlm, 10_000, FEW)
    rlm.ok("rlm_session", action="budget", calls=300)
    assert rlm.error("llm_map('Which?', rows, labels=labels)") == "OverBudget"
    assert len(sizes(rlm)) < 100
    assert rlm.value("llm_map('Another question?', rows, labels=labels, plan=True).calls") > 10_000 / 30


def test_a_job_that_was_killed_goes_on_with_the_same_packs(start, with_model, provider):
    faithful = labeller(FEW)
    provider.script = lambda asked: (
        faithful(asked) if len(provider.requests) <= 40 else wait_until(lambda: killed) and ""
    )
    killed = False
    code = f"r = llm_map('Which?', [f'x {{n}}' for n in range(6000)], labels={FEW})"
    server = start(concurrency=1, **with_model)
    server.begin("rlm_exec", code=code)
    wait_until(lambda: len(provider.requests) > 40)
    server.stop(9)
    killed = True
    paid = {asked.last for asked in provider.requests[:40]}
    provider.script = faithful
    provider.requests.clear()
    server = start(concurrency=1, **with_model)
    server.ok("rlm_exec", code=code)
    assert server.value(f"r == {FEW} * 2000")
    assert paid.isdisjoint(asked.last for asked in provider.requests)
