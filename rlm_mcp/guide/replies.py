"""The wording of replies: what happened, whether the variables survived, and what to do next."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from rlm_mcp.clipping import brief, cut, sendable, size_of
from rlm_mcp.formatting import count, dollars, duration, percent, size
from rlm_mcp.protocol.receipt import Receipt, Usage
from rlm_mcp.settings import Settings
from rlm_mcp.trace.wording import citation_place

_MOST_LISTED = 8


def assemble(notices: list[str], body: str, after: list[str], room: int, rest: str = "") -> str:
    """Notices, the body, and what follows it, within `room` bytes. The last of `after` is never cut."""
    *advice, last = after
    room -= size_of(last) + 3
    top = cut("\n".join(notices), room // 3)
    bottom = cut("\n".join(filter(None, advice)), room // 2)
    middle = cut(body, room - size_of(top) - size_of(bottom), rest)
    return sendable("\n".join(filter(None, [top, middle, bottom, last])))


def footer(
    name: str, state: str, step: int, seconds: float, usage: Usage, failures: int, confined: bool
) -> str:
    parts = [f"session {name}", state, f"step {step}", duration(seconds), spend(usage)]
    if failures:
        parts.append(f"{count(failures, 'failure')} open")
    if not confined:
        parts.append("UNCONFINED")
    return f"[{' | '.join(parts)}]"


def spend(usage: Usage) -> str:
    cached = f" + {usage['cached']:,} cached" if usage["cached"] else ""
    return (
        f"{count(usage['calls'], 'call')}{cached}, {count(usage['tokens'], 'token')}, {dollars(usage['usd'])}"
    )


def as_text(answer: Any) -> str:
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)


def stopped(cause: str, limit: float, settings: Settings, kept: bool, recovered: bool = True) -> str:
    what, advice = _explanation_of(cause, limit, settings)
    if kept:
        fate = "Earlier variables are intact, and this step's own changes so far were kept."
    elif recovered:
        fate = "This step's own changes were rolled back; every earlier variable is intact."
    else:
        fate = "This step's own changes were rolled back."
    return f"{what}. {fate} {advice}".rstrip()


def _explanation_of(cause: str, limit: float, settings: Settings) -> tuple[str, str]:
    """What happened, and what to do about it. Any other cause is in words already."""
    explanations = {
        "cancelled": (
            "Cancelled",
            "Model replies so far are cached: running it again gives them back, and pays only for the rest.",
        ),
        "timeout": (
            f"Stopped at the time limit of {limit:g} s (RLM_EXEC_TIMEOUT)",
            "Do less in one cell, or look for an endless loop or a regular expression that backtracks.",
        ),
        "memory": (
            f"Stopped: out of memory, at the limit of {size(settings.memory_mb * 2**20)} (RLM_MEMORY_MB)",
            "Work in smaller pieces; grep(pattern, Path(...)) and open() stream a file.",
        ),
        "processes": ("Stopped, as it was starting processes", "Use threads."),
        "protocol": ("The worker broke the protocol, and was replaced", ""),
    }
    return explanations.get(cause, (cause, ""))


def resumed(
    step: int,
    restored: list[str],
    unsaved: dict[str, str],
    unrestored: dict[str, str],
    lost: dict[int, list[str]],
) -> str:
    lines = [
        f"Resumed from step {step}, with: {brief(', '.join(restored), 400) or 'no variables'}. "
        "This is a new process, so these can differ: the order of sets (do not pair one with an earlier list), "
        "id() and hash() values, numpy views (now copies), SQLite's temporary tables and pragmas, and threads' later work."
    ]
    if unsaved:
        named = ", ".join(f"{name} ({kind})" for name, kind in unsaved.items())
        lines.append(f"Missing, as they could not be saved: {named}.")
    if unrestored:
        first_cause = next(iter(unrestored.values()))
        lines.append(f"Missing, as they could not be restored: {', '.join(unrestored)} ({first_cause}).")
    if lost:
        lines.append(f"Missing, as it stopped before the next save: {_lost_steps(lost)}")
    return "\n".join(lines)


def rewound(lost: dict[int, list[str]]) -> str:
    return f"The worker ended before it had a checkpoint, so the variables are as they were before step {min(lost)}. Missing: {_lost_steps(lost)}"


def _lost_steps(lost: dict[int, list[str]]) -> str:
    names = ", ".join(dict.fromkeys(name for names in lost.values() for name in names))
    steps = f"step {min(lost)}" if len(lost) == 1 else f"steps {min(lost)} to {max(lost)}"
    if names:
        steps += f", which set {names}"
    return f"{steps}. Model replies are cached, so running that again is cheap."


def not_saved(problem: str, step: int) -> str:
    last = f"The last good snapshot, of step {step}, is kept" if step else "There is no snapshot yet"
    return f"Error: this session could not be saved ({problem}). The variables are still in memory. {last}. Tell the user."


def running(step: int, progress: str) -> str:
    return f'Step {step} is still running: {progress}. Nothing is lost. Call rlm_session(action="wait") for its reply, or action="cancel".'


def busy(step: int, progress: str) -> str:
    return (
        f'Session busy, not run: step {step} is still running ({progress}). Call rlm_session(action="wait") '
        'first, or action="cancel"; or use another session.'
    )


def receipt(facts: Receipt) -> str:
    """Doubts come early, as a long receipt loses its middle."""
    lines = [
        "Receipt",
        *_doubts(facts),
        *(f"Guarantee: {brief(guarantee, 600)}" for guarantee in facts.get("guarantees", ())),
        *(f"Method: {brief(remark, 600)}" for remark in facts["remarks"]),
        *_citations(facts),
        *_coverage(facts),
        _failures(facts["failures"]),
        f"Spend: {spend(facts['usage'])}. Time: {duration(facts['seconds'])}.",
    ]
    if facts["session_usage"] != facts["usage"]:
        lines.append(f"The whole session: {spend(facts['session_usage'])}.")
    if facts["earlier_doubts"]:
        lines.append(
            f"Earlier tasks: {count(facts['earlier_doubts'], 'doubt')}, on work that this one did not use."
        )
    return "\n".join(lines)


def report(session: str) -> str:
    return f"The user can open a report of this whole session, with its records: rlm-mcp trace {shlex.quote(session)} --open"


def _doubts(facts: Receipt) -> Iterator[str]:
    if facts.get("forced"):
        yield f"Limit: {facts['forced']}, so this is the root's best answer so far, and may be a guess."
    for doubt in facts["doubts"]:
        yield f"Doubt: {brief(doubt, 600)}"


def _citations(facts: Receipt) -> Iterator[str]:
    checked = [citation_place(citation) for citation in facts["citations"] if not citation["outdated"]]
    outdated = [citation_place(citation) for citation in facts["citations"] if citation["outdated"]]
    if checked:
        yield (
            f"Citations: {len(checked):,} checked ({_some(checked)}). Each quote stands at its place; that does "
            "not show that the answer is true."
        )
    if outdated:
        yield (
            f"Outdated: {count(len(outdated), 'citation')} ({_some(outdated)}). The file has changed or gone "
            "since it was loaded, and the quote was not found there now."
        )
    if not facts["citations"]:
        yield "Citations: none given, so no quote was checked."
    if facts["places"]:
        yield f"Places: {count(facts['places'], 'place')} that the answer names, checked to exist."
    if facts["rejected"]:
        yield f"Rejected: {count(facts['rejected'], 'quote')} not found in the source."


def _coverage(facts: Receipt) -> Iterator[str]:
    if facts["sources"]:
        yield f"Coverage: {_share_read(facts)}"
    if facts["fields"]:
        yield f"Of some records, sub-models saw only these fields: {_some(facts['fields'])}."
    if facts["untracked"]:
        yield (
            f"Untracked: sub-models read {count(facts['untracked'], 'character')} with no one place in a loaded "
            "source, such as a prompt's own words, or text that code changed. Coverage does not count them."
        )


def _share_read(facts: Receipt) -> str:
    sources = count(facts["sources"], "source")
    if facts["fraction"]:
        least_first = sorted(facts["coverage"], key=lambda entry: (not entry["read"], entry["fraction"]))
        shares = [f"{entry['source']} {percent(entry['fraction'])}" for entry in least_first]
        listed = f" ({_some(shares)})" if facts["fraction"] < 1 or facts["sources"] == 1 else ""
        return f"sub-models read {percent(facts['fraction'])} of {sources}{listed}. What only code read is not counted."
    if facts["untracked"]:
        return f"unknown. Nothing that sub-models read could be traced to the {sources}."
    if facts["usage"]["calls"] or facts["usage"]["cached"] or facts["failures"]:
        return f"0% of {sources} was read and answered by sub-models."
    return f"0% of {sources} by sub-models, as is right where code did the work."


def _failures(number: int) -> str:
    if number:
        return f"Failures: {number:,} still open, so the answer may be incomplete."
    return "Failures: none open."


def _some(items: list[str]) -> str:
    shown = [brief(item, 120) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        shown.append("…")
    return ", ".join(shown)
