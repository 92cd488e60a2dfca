"""`rlm-mcp trace`, as a process, on saved traces."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest

from tests.support import forking
from tests.trace import samples


@pytest.fixture
def launch(tmp_path):
    @contextmanager
    def launch(*words, stdout=subprocess.PIPE, **variables):
        with subprocess.Popen(
            [sys.executable, "-m", "rlm_mcp", "trace", *words],
            cwd=tmp_path,
            env={"RLM_HOME": str(tmp_path / "home"), **variables},
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return launch


@pytest.fixture
def trace(tmp_path):
    return lambda *words: forking.run(["trace", *words], tmp_path, {"RLM_HOME": str(tmp_path / "home")})


def read_until(stream, wanted):
    seen = ""
    while wanted not in seen:
        seen += (line := stream.readline())
        assert line, f"The output ended with no {wanted!r}: {seen}"
    return seen


def test_json_is_the_events_in_ascii_with_a_cut_line_marked(recorder, trace):
    whole = samples.hostile(recorder).read_text()
    recorder.path.write_text(whole + '{"v": 1, "ty')
    output = trace("run.jsonl", "--json").stdout
    assert output == whole + '{"v": 1, "type": "damaged"}\n'
    assert output.replace("\n", "").isprintable()


def test_open_hands_a_private_page_to_the_browser(recorder, launch, tmp_path):
    samples.three_levels(recorder)
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opened\n')
    browser.chmod(0o700)
    with launch("run.jsonl", "--open", BROWSER=str(browser)) as process:
        assert process.wait() == 0
    page = tmp_path / "home/report.html"
    assert (tmp_path / "opened").read_text() == f"{page.as_uri()}\n"
    assert page.stat().st_mode & 0o777 == 0o600


def test_html_writes_one_private_file(recorder, trace, tmp_path):
    samples.hostile(recorder)
    page = tmp_path / "run.html"
    assert trace("run.jsonl", "--html", "run.html").stdout == f"Wrote {page.as_uri()}\n"
    assert page.read_text().startswith("<!doctype html>")
    assert page.stat().st_mode & 0o777 == 0o600


def test_a_terminal_without_unicode_still_gets_the_tree(recorder, launch):
    samples.three_levels(recorder)
    with launch("run.jsonl", PYTHONIOENCODING="ascii") as process:
        assert "12 recipes need eggs." in process.stdout.read()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nobody"], "nobody"),
        (["gone.jsonl"], "no trace at gone.jsonl"),
        (["other.jsonl"], "holds no events"),
        (["newer.jsonl"], "Upgrade"),
        (["run.jsonl", "--html", "nowhere/run.html"], "no folder nowhere"),
        (["run.jsonl", "--html", "run.jsonl"], "such as run.html"),
        (["run.jsonl", "--html", "run.html", "--follow"], "--follow"),
        (["run.jsonl", "--open", "--json"], "--json"),
    ],
)
def test_bad_input_gets_one_clear_line(recorder, trace, tmp_path, words, message):
    recorder.open()
    (tmp_path / "other.jsonl").write_text('{"name": "eggs"}\n[1]\n')
    (tmp_path / "newer.jsonl").write_text('{"v": 2}\n')
    done = trace(*words)
    assert done.returncode == 1
    assert re.fullmatch(f"rlm-mcp: .*{message}.*\n", done.stderr)


def test_a_reader_that_leaves_early_causes_no_error(recorder, launch):
    recorder.batch(1, 1000)
    with launch("run.jsonl", "--json") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_follow_waits_for_the_rest_of_a_half_written_line(recorder, launch):
    recorder.open()
    with recorder.path.open("ab", buffering=0) as file:
        file.write(b'{"v": 1, "type": "bud')
        with launch("run.jsonl", "--follow", "--json") as process:
            assert json.loads(process.stdout.readline())["type"] == "open"
            file.write(b'get"}\n')
            assert json.loads(process.stdout.readline())["type"] == "budget"
            recorder.path.unlink()
            assert process.communicate() == ("", "The trace was deleted.\n")


def test_follow_tells_a_pipe_of_work_in_flight_and_then_gives_its_tree(recorder, launch):
    recorder.open()
    recorder.start(1, code="rlm_query('Count', context)")
    with launch("run.jsonl", "--follow") as process:
        read_until(process.stdout, "step 1 rlm_exec rlm_query(")
        recorder.start_child("1", 1, "Count")
        assert process.stdout.readline() == "  child 1: asked Count\n"
        recorder.end_child("1", answer="3")
        recorder.complete(1, "Three.")
        assert "└─ ✓ child 1  Count" in read_until(process.stdout, "Answer  Three.")
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")


def test_follow_redraws_the_running_step_within_a_terminals_height(recorder, launch):
    recorder.start(1, code="work()")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (10, 100))
    with open(ours, encoding="utf-8") as screen, launch("run.jsonl", "-f", stdout=theirs, NO_COLOR="1"):
        os.close(theirs)
        seen = read_until(screen, "… 1 rlm_exec  work()")
        recorder.batch(1, 3)
        for child in range(1, 31):
            recorder.start_child(str(child), 1, "Count")
        seen += read_until(screen, "… 25 lines above") + read_until(screen, "1 step, 3 calls")
        recorder.end(1)
        seen += read_until(screen, "✓ 1 rlm_exec  work()")
    assert max(map(int, re.findall(r"\x1b\[(\d+)F", seen))) == 9
