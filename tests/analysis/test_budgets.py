"""Every operator is refused before it spends, and what it offers instead does run."""

import pytest

from tests.analysis.models import analyst, by_record, schema_of

CALLS = {
    "llm_estimate": ("records, labels=['late', 'other']", 14),
    "llm_topics": ("records", 30),
    "llm_summarize": ("records", 3),
    "llm_match": ("records[:500]", 25),
    "llm_top": ("records, 3", 30),
}


def any_answer(asked):
    if "maximum" in str(schema_of(asked)):
        return by_record(asked, lambda text: int(text.split()[1]) % 997 / 10)
    if "A and B" in asked.system:
        return by_record(asked, lambda text: "yes" if len(text) % 2 else "no")
    return analyst(lambda text: "late" if len(text) % 2 else "lost")(asked)


@pytest.mark.parametrize("helper", CALLS)
def test_a_refusal_spends_nothing_and_offers_a_way_that_runs(rlm, helper):
    arguments, cap = CALLS[helper]
    rlm.provider.script = any_answer
    rlm.run("records = [f'parcel {n} has not come' + '!' * (n % 2) for n in range(3000)]")
    rlm.ok("rlm_session", action="budget", calls=cap)
    reply = rlm.run(f"{helper}('Refused {helper}?', {arguments})")
    assert reply.kind == "OverBudget" and not rlm.provider.requests
    way = next(line for line in reply.text.split("\n") if line.startswith(f"  result = {helper}("))
    assert "failure" not in rlm.ok("rlm_exec", code=way.strip()).footer
    assert 0 < len(rlm.provider.requests) <= cap
