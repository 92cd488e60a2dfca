import sys
import unicodedata

from rlm_mcp.trace import events
from rlm_mcp.trace.terminal import inert, progress_line
from tests.trace import samples


def progress(path):
    return [line for event in events.parse(path.read_bytes().splitlines()) if (line := progress_line(event))]


def test_no_control_or_bidi_character_survives_but_tab_and_newline():
    shown = inert("".join(map(chr, range(sys.maxunicode + 1))))
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    acting = {
        character
        for character in shown
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in reordering
    }
    assert acting == {"\t", "\n"}


def test_what_would_act_is_spelled_out_and_not_dropped():
    assert inert(samples.HOSTILE) == samples.HOSTILE_AS_SHOWN


def test_ordinary_text_in_any_script_is_unchanged():
    text = "crème\tbrûlée\u00a0!\n日本語 שלום می\u200cخواهم 👩\u200d🍳 C:\\new"
    assert inert(text) == text
    assert inert("one\r\ntwo") == "one\ntwo"


def test_progress_tells_of_steps_and_children_but_not_of_each_call(recorder):
    lines = progress(samples.three_levels(recorder))
    assert lines[0].startswith("step 1 rlm_exec results = llm_batch(")
    assert lines[1].startswith("step 1 ok in ")
    assert "step 2 failed: ZeroDivisionError: division by zero" in lines
    assert "    child 1.1: answered 5" in lines
    assert "  child 2: error: It ran out of calls." in lines


def test_a_progress_line_is_one_short_inert_line(recorder):
    recorder.start(7, code="x = 1\n" * 500)
    lines = progress(samples.hostile(recorder))
    assert len(lines) == 8
    assert max(map(len, lines)) < 240
    assert not set("".join(lines)) & {"\n", *samples.ACTIVE_CHARACTERS}
