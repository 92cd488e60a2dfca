"""A trace's flat events, folded into what the views show: runs, their steps, and the runs under those.

Any line may be lost to a crash, so a step or a run is made by the first event that names it.
"""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rlm_mcp.trace import wording
from rlm_mcp.trace.events import Event
from rlm_mcp.trace.wording import Text

UNFINISHED = "unfinished"
"""The state of work with no end in the trace: it is still running, or its process died."""


@dataclass
class Tally:
    calls: int = 0
    """As the budget and the receipt count them."""
    cached: int = 0
    failed: int = 0
    retries: int = 0
    tokens: int = 0
    usd: float | None = 0

    def add(self, call: Event) -> None:
        self.calls += call["requests"]
        self.cached += call["cached"]
        self.failed += call["failure"] is not None
        self.retries += call["retries"]
        if call["requests"]:
            self.tokens += (call["input_tokens"] or 0) + (call["output_tokens"] or 0)
            self.usd = None if self.usd is None or call["usd"] is None else self.usd + call["usd"]


@dataclass
class Note:
    """Something that happened between a run's steps."""

    kind: str
    text: str
    started: float


@dataclass
class Step:
    number: int
    started: float
    tool: str = ""
    """Empty until the step starts, and for good if the root model's reply had nothing to run."""
    args: dict[str, Any] = field(default_factory=dict)
    state: str = UNFINISHED
    output: Text = ""
    seconds: float | None = None
    calls: list[int] = field(default_factory=list)
    """Indices into `Outline.calls`."""
    files: list[str] = field(default_factory=list)
    """Each read and write, in words."""
    refusals: dict[str, int] = field(default_factory=dict)
    children: list["Run"] = field(default_factory=list)
    result: Event | None = None
    tally: Tally = field(default_factory=Tally)
    """With the calls of all the runs below."""


@dataclass
class Run:
    id: str
    started: float
    question: Text = ""
    input: str = ""
    state: str = UNFINISHED
    answer: Text | None = None
    error: str | None = None
    seconds: float | None = None
    entries: list[Step | Note] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


class Outline:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.opened: Event = {}
        self.root = Run("", 0)
        self.calls: list[Event] = []
        self.spend: dict[tuple[str, str], Tally] = {}
        """By model and purpose."""
        self.unreadable = 0
        """Lines that were cut, or that this version does not know."""
        self._runs = {"": self.root}
        self._steps: dict[tuple[str, int], Step] = {}
        self._input_reads: list[str] = []
        self._tallies_above: dict[str, list[Tally]] = {"": []}
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        try:
            self._fold(event)
        except (KeyError, TypeError):
            self.unreadable += 1

    def _fold(self, event: Event) -> None:
        at = event["at"]
        self.root.started = self.root.started or at
        match event["type"]:
            case "open":
                self._open(event)
            case "question":
                self._settle(self.root)
                self.root.entries.append(Note("question", wording.kept(event["question"]), at))
                self.root.entries.append(
                    Note("input", "\n".join([_described(event), *self._input_reads]), at)
                )
                self._input_reads.clear()
            case "no_answer":
                self._settle(self.root)
                self.root.entries.append(Note("no_answer", event["error"], at))
            case "reset":
                self.root.entries.append(Note("reset", "The variables were dropped", at))
            case "step_start":
                step = self._coming_step(event)
                step.tool, step.args, step.started = event["tool"], event["args"], at
            case "step_end":
                step = self._step(event["run"], event["step"], at - event["seconds"])
                step.state, step.output, step.seconds = event["state"], event["output"], event["seconds"]
            case "read" | "write":
                self._file_use(event)
            case "call":
                self._call(event)
            case "child_start":
                run = self._child(event["run"], event["parent"], event["step"], at)
                run.question, run.input = event["question"], _described(event)
            case "child_end":
                run = self._run(event["run"], at - event["seconds"])
                run.state, run.seconds, run.started = event["state"], event["seconds"], at - event["seconds"]
                run.answer, run.error = event["answer"], event["error"]
                self._settle(run)
            case "budget":
                self._budget(event)
            case "complete":
                self._step(event["run"], event["step"], at).result = event
            case _:
                self.unreadable += 1

    def _open(self, event: Event) -> None:
        if self.opened:
            for run in self._runs.values():
                self._settle(run)
                if run.id and run.state == UNFINISHED:
                    run.state = "interrupted"
            self.root.entries.append(Note("resumed", "The session was opened again", event["at"]))
        self.opened = event

    def _settle(self, run: Run) -> None:
        """Nothing more will come of the steps that `run` has left open."""
        for step in run.entries:
            if isinstance(step, Step) and step.state == UNFINISHED:
                step.state = "interrupted" if step.tool else "idle"

    def _run(self, id: str, at: float) -> Run:
        if id in self._runs:
            return self._runs[id]
        parent = self._run(id.rpartition(".")[0], at)
        latest = self._latest_step(parent)
        return self._child(id, parent.id, latest.number if latest else 0, at)

    def _child(self, id: str, parent: str, number: int, at: float) -> Run:
        step = self._step(parent, number, at)
        run = self._runs[id] = Run(id, at)
        # Children are numbered in the order of their inputs, and start in any order.
        bisect.insort(step.children, run, key=lambda child: (len(child.id), child.id))
        self._tallies_above[id] = [*self._tallies_above[parent], self._runs[parent].tally, step.tally]
        return run

    def _step(self, run: str, number: int, at: float) -> Step:
        if (run, number) not in self._steps:
            step = self._steps[run, number] = Step(number, at)
            self._run(run, at).entries.append(step)
        return self._steps[run, number]

    def _coming_step(self, event: Event) -> Step:
        """The step that is about to run. An older one of its number is one that came to nothing."""
        latest = self._latest_step(self._run(event["run"], event["at"]))
        if latest and not latest.tool and latest.state == UNFINISHED:
            if latest.number == event["step"]:
                return latest
            latest.state = "idle"
        self._steps.pop((event["run"], event["step"]), None)
        return self._step(event["run"], event["step"], event["at"])

    def _latest_step(self, run: Run) -> Step | None:
        return next((entry for entry in reversed(run.entries) if isinstance(entry, Step)), None)

    def _call(self, call: Event) -> None:
        run = self._run(call["run"], call["started"])
        if call["purpose"] == "root":
            step = self._coming_step(call)
            if call["failure"]:
                step.state, step.output = "error", call["failure"]["message"]
        else:
            step = self._step(run.id, call["step"], call["started"])
        by_model = self.spend.setdefault((call["model"], call["purpose"]), Tally())
        for tally in (by_model, step.tally, run.tally, *self._tallies_above[run.id]):
            tally.add(call)
        step.calls.append(len(self.calls))
        self.calls.append(call)

    def _file_use(self, event: Event) -> None:
        step = self._step(event["run"], event["step"], event["at"]) if event["step"] else None
        use = wording.file_use(event, self.opened.get("workspace", ""))
        # `ask` loads its input outside any step, just before it records its question.
        (step.files if step and step.state == UNFINISHED else self._input_reads).append(use)

    def _budget(self, event: Event) -> None:
        run, text = self._run(event["run"], event["at"]), wording.budget(event)
        step = self._latest_step(run)
        if "refusal" in event and step and step.state == UNFINISHED:
            step.refusals[text] = step.refusals.get(text, 0) + 1
        else:
            run.entries.append(Note("refusal" if "refusal" in event else "budget", text, event["at"]))


def _described(event: Event) -> str:
    return str(event["input"]).removeprefix("`context`: ")
