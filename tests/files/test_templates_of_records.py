"""`templates` on a log that was loaded as records."""

import pytest

LOGS = {
    "a.log": "2024-03-01T10:0{0}:00Z INFO sent {0} bytes\n",
    "a.jsonl": '{{"time": "2024-03-01T10:0{0}:00Z", "msg": "sent {0} bytes"}}\n',
}


def load_entries(rlm, name="a.log"):
    log = rlm.folder / name
    log.write_text("".join(map(LOGS[name].format, range(9))))
    return rlm.ok("rlm_load", path=str(log), format="records", into="entries")


@pytest.mark.parametrize("name", LOGS)
def test_a_window_of_entries_keeps_its_places(rlm, name):
    load_entries(rlm, name)
    rlm.ok("rlm_exec", code="(kind,) = templates(entries[3:6])")
    assert rlm.value("[line.start_line for line in kind.lines]") == [4, 5, 6]
    assert f"{name}:6" in rlm.ok("rlm_exec", code="rlm_complete('Three.', [kind.last])")


@pytest.mark.parametrize("name", LOGS)
def test_entries_of_a_log_that_has_grown_are_those_that_were_loaded(rlm, name):
    load_entries(rlm, name)
    with (rlm.folder / name).open("a") as log:
        log.write(LOGS[name].format(9))
    assert rlm.value("[(kind.count, kind.last.start_line) for kind in templates(entries)]") == [[9, 9]]


def test_entries_of_a_changed_log_are_refused(rlm):
    load_entries(rlm)
    (rlm.folder / "a.log").write_text("rotated\n" * 99)
    assert "Load it again" in rlm.run("templates(entries)")


def test_loading_entries_leads_to_their_kinds(rlm):
    reply = load_entries(rlm)
    assert "templates(entries)" in reply
    assert "llm_topics" not in reply
