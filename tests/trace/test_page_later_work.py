"""The report's account of what a session did before and after its answer."""

import pytest
from playwright.sync_api import expect

from tests.evidence.receipts import trace_of


@pytest.mark.parametrize(("tool", "cautions"), [("rlm_write", 0), ("rlm_exec", 1)])
def test_saving_after_the_answer_is_no_later_work(recorder, visit, tool, cautions):
    recorder.open()
    recorder.start(1, tool="rlm_complete")
    recorder.complete(1, "12 recipes need eggs.")
    recorder.start(2, tool=tool)
    recorder.end(2)
    page = visit(recorder.path)
    expect(page.locator(".answer")).to_contain_text("12 recipes")
    expect(page.get_by_text("after this answer")).to_have_count(cautions)


@pytest.mark.parametrize(("second_job", "set_apart"), [("llm_batch('Second?', ['b'])", 1), ("pass", 0)])
def test_an_earlier_answers_results_are_set_apart_if_the_latest_has_its_own(
    rlm, visit, second_job, set_apart
):
    rlm.ok("rlm_exec", code="llm_batch('First?', ['a']); rlm_complete('One.')")
    rlm.ok("rlm_exec", code=f"{second_job}; rlm_complete('Two.')")
    page = visit(trace_of(rlm))
    expect(page.get_by_text("from an earlier answer")).to_have_count(set_apart)
    expect(page.locator(".result[open] h3")).to_have_text(["Second?" if set_apart else "First?"])


def test_a_records_place_does_not_run_into_its_text(rlm, visit):
    (rlm.folder / "messages.csv").write_text("body\n" + f"{'many words ' * 30}\n" * 30)
    rlm.ok("rlm_exec", code="llm_batch('Wide?', load('messages.csv', 'records')); rlm_complete('Done.')")
    row = visit(trace_of(rlm)).locator(".result tbody tr").first
    name, text = (row.locator(part).first.bounding_box() for part in (".path > :last-child", "td.text"))
    assert name["x"] + name["width"] <= text["x"]
