"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rlm_mcp.trace import events
from rlm_mcp.trace.outline import Outline
from rlm_mcp.trace.page import render
from tests.trace import samples

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")

# Opens rows until there is none left to open, since each can bring more.
UNFOLD_ALL = "() => { for (let row; (row = document.querySelector('details:not([open])')); ) row.unfold(); }"
WHERE_DRAWN = """(kind) => {
  const canvas = document.querySelector("canvas");
  const wanted = getComputedStyle(canvas).getPropertyValue(`--${kind}`);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const hex = (at) => "#" + [0, 1, 2].map((n) => data[at + n].toString(16).padStart(2, "0")).join("");
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] < 255 || hex(at) !== wanted) continue;
    return { x: (at / 4) % canvas.width + 2, y: Math.floor(at / 4 / canvas.width) + 2 };
  }
  return null;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a trace's page. No page may raise an error, break its own policy, or fetch anything."""
    context, problems = browser.new_context(offline=True), []

    def visit(trace):
        file = trace.with_suffix(".html")
        file.write_bytes(render(Outline(events.parse(trace.read_bytes().splitlines()))).encode())
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))
        page.goto(file.as_uri())
        return page

    yield visit
    context.close()
    assert problems == []


def drawn(page, kind):
    return page.wait_for_function(WHERE_DRAWN, arg=kind).json_value()


def test_the_answer_and_its_receipt_come_first(recorder, visit):
    page = visit(samples.three_levels(recorder))
    headings = ["Answer", "Citations", "Coverage", "Timeline", "Steps", "Spend"]
    expect(page.locator("h1, h2")).to_have_text(["How many recipes need eggs?", *headings])
    expect(page.locator(".card")).to_contain_text("12 recipes need eggs.1 failure still open")
    expect(page.locator(".stat dd")).to_have_text(["75%", "1", "15", "1,500", "$0.0150", "6.1 s"])
    expect(page.locator("tfoot td")).to_have_text(["15", "1", "1", "2", "1,500", "$0.0150"])


def test_the_coverage_strip_shows_where_the_gap_is(recorder, visit):
    strip = visit(samples.three_levels(recorder)).get_by_label("75% of cookery.txt was read")
    is_read = "(strip, x) => strip.firstChild.isPointInFill(new DOMPoint(x, 0.5))"
    assert [strip.evaluate(is_read, x) for x in (250, 600, 900)] == [True, False, True]


def test_sources_that_are_not_shown_are_counted(recorder, visit):
    source = {"source": "a.txt", "length": 10, "lines": None, "fraction": 0, "read": []}
    recorder.start(1)
    recorder.complete(1, "No.", sources=230, coverage=[source | {"read": [[0, 5]]}] + [source] * 199)
    expect(visit(recorder.path).get_by_role("region", name="Coverage")).to_contain_text(
        "Show 197 more1 of 230 sources read, in whole or part · 30 not listed"
    )


def test_a_citation_opens_on_its_lines_with_the_quote_marked(recorder, visit):
    lines = [[6, "before"], [7, "Take six"], [8, "  fresh eggs, and whisk"], [9, "after"]]
    citation = {"source": "a.txt", "first": 7, "last": 8, "quote": "six fresh eggs", "lines": lines}
    recorder.start(1)
    recorder.complete(1, "Six.", citations=[citation | {"source": "b.txt"}, citation])
    row = visit(recorder.path).locator(".citation").last
    expect(row.locator(".line")).to_have_count(0)
    row.get_by_text("a.txt:7-8").click()
    expect(row.locator(".line .number")).to_have_text(["6", "7", "8", "9"])
    expect(row.locator(".cited mark")).to_have_text(["six", "fresh eggs"])


def test_rows_lead_down_to_a_grandchilds_call(recorder, visit):
    page = visit(samples.three_levels(recorder))
    for summary in ("rlm_batch(", "child 1", "rlm_query(", "child 1.1", "llm_query("):
        page.locator("summary", has_text=summary).click()
    page.locator(".call").click()
    expect(page.get_by_role("dialog")).to_contain_text("gemini/small · child 1.1, step 1 · 1.0 s")
    expect(page.locator("dialog pre")).to_have_text(["Any custard?", "yes"])
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_a_bar_in_the_timeline_opens_its_call_or_its_child(recorder, visit):
    page = visit(samples.three_levels(recorder))
    canvas = page.locator("canvas")
    canvas.click(position=drawn(page, "root"))
    expect(page.get_by_role("dialog")).to_contain_text("anthropic/large")
    page.get_by_role("button", name="Close").click()
    canvas.click(position=drawn(page, "child"))
    expect(page.get_by_text("Count the puddings")).to_be_in_viewport()


def test_dragging_zooms_the_timeline(recorder, visit):
    page = visit(samples.three_levels(recorder))
    canvas, first_call = page.locator("canvas"), drawn(page, "root")
    canvas.drag_to(canvas, source_position={"x": 400, "y": 10}, target_position={"x": 600, "y": 10})
    assert page.evaluate(WHERE_DRAWN, "root") is None
    page.get_by_role("button", name="Show all").click()
    assert drawn(page, "root") == first_call


def test_a_long_pause_does_not_squeeze_the_work_out_of_the_timeline(recorder, visit):
    recorder.start(1)
    recorder.call(1)
    recorder.end(1)
    recorder.now += 86_400
    recorder.call(2, purpose="root")
    page = visit(recorder.path)
    expect(page.get_by_text("pause, shortened")).to_be_visible()
    assert 0.4 < drawn(page, "root")["x"] / page.locator("canvas").bounding_box()["width"] < 0.7


def test_page_and_timeline_follow_the_colour_scheme(recorder, visit):
    page = visit(samples.three_levels(recorder))
    in_light = drawn(page, "sub")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
    assert drawn(page, "sub")["y"] == in_light["y"]


def test_hostile_text_stays_text(recorder, visit):
    page = visit(samples.hostile(recorder))
    page.evaluate(UNFOLD_ALL)
    page.locator(".call").first.click()
    for place in ("h1", ".answer .prose", "dialog pre", ".child .prose", "mark", ".source .place"):
        assert page.locator(place).first.text_content() == samples.HOSTILE_AS_SHOWN
    expect(page.get_by_role("dialog")).to_contain_text("The trace keeps only the start")
    assert not set(page.locator("body").text_content() + page.title()) & samples.ACTIVE_CHARACTERS
    assert page.evaluate("[window.ran ?? null, document.images.length, document.scripts.length]") == [
        None,
        0,
        3,
    ]


def test_ten_thousand_calls_make_few_elements_and_each_can_be_found(recorder, visit):
    page = visit(samples.ten_thousand_calls(recorder))
    page.evaluate(UNFOLD_ALL)
    assert page.locator("*").count() < 400
    page.get_by_role("button", name="Show 200 of 9,992 more").click()
    expect(page.locator(".call")).to_have_count(208)
    page.get_by_label("Search calls").fill("recipe 9999:")
    expect(page.get_by_role("status")).to_have_text("1 of 10,000")
    expect(page.locator(".call")).to_contain_text("Recipe 9999: any eggs?")


def test_an_earlier_answer_does_not_stand_under_a_later_question(recorder, visit):
    samples.three_levels(recorder)
    recorder.record("question", question="And milk?", input="the same")
    recorder.start(5, code="count_milk()")
    with recorder.path.open("ab") as file:
        file.write(b'{"v": 1, "type": "ca')
    page = visit(recorder.path)
    expect(page.locator("h1")).to_have_text("And milk?")
    expect(page.locator("main > .card")).to_contain_text("No answer")
    expect(page.get_by_text("1 line of the trace could not be read.")).to_be_visible()
    page.evaluate(UNFOLD_ALL)
    expect(page.locator(".step .card")).to_contain_text("12 recipes need eggs.")


def test_a_session_with_no_step_has_a_page(recorder, visit):
    recorder.open()
    expect(visit(recorder.path).locator(".card")).to_contain_text("No step has run.")


def test_the_page_fits_a_phone(recorder, visit):
    page = visit(samples.hostile(recorder))
    page.set_viewport_size({"width": 380, "height": 700})
    page.evaluate(UNFOLD_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
