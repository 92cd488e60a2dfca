"""`rlm_complete`: the answer, and the evidence for its receipt."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from rlm_mcp.clipping import cut
from rlm_mcp.errors import OverLimit
from rlm_mcp.helpers.core.results import Failure
from rlm_mcp.helpers.core.table import Table
from rlm_mcp.helpers.core.texts import Chunk
from rlm_mcp.helpers.core.values import to_json
from rlm_mcp.helpers.evidence.handover import evidence_for_parent
from rlm_mcp.helpers.evidence.ledger import is_tracked
from rlm_mcp.helpers.evidence.receipt import findings_for
from rlm_mcp.helpers.evidence.recovering import places_of
from rlm_mcp.helpers.formats.output import Output
from rlm_mcp.helpers.operators.summarize import Summary
from rlm_mcp.protocol import MAX_FRAME_BYTES
from rlm_mcp.protocol.receipt import Conclusion
from rlm_mcp.worker.namespace import keep_for_paging, look_up


class Completed(BaseException):
    """Ends the cell. `except Exception` cannot swallow it, and the answer stands even if something does."""


@dataclass
class WaitingAnswer:
    """It waits for its step to end."""

    text: str
    variable: str
    conclusion: Conclusion

    def shown(self, room: int) -> str:
        if not self.variable:
            keep_for_paging("last_answer", self.text)
        name = self.variable or "last_answer"
        return cut(self.text, room, f"Page on with rlm_get_var(name={name!r}), or save it with rlm_write")


_completion: WaitingAnswer | None = None


def rlm_complete(answer: Any, citations: Any = (), question: str = "") -> NoReturn:
    """End the task with `answer`, and get its receipt.

    Call it once you have the answer, which may be text or any JSON value. Nothing after it in the cell runs.
    Each of `citations` is a chunk, a hit, a record, a finding, or text of the form `path:LINE: quote` or
    `path:FIRST-LAST: quote`. In a quote, `...` stands for words left out. `question`, what the user asked,
    becomes the title of their report, where Markdown is rendered and a dict becomes a table.

    Citations are checked against the files as they are now, and so are places that the answer itself names,
    such as (src/pay.py:212). If one does not hold, it raises and says where the quote does stand.

    Example:
        hits = grep("def ", load("src"))
        rlm_complete(f"There are {len(hits)} functions.", hits[:3])
    """
    complete(answer, citations, question=str(question))


def FINAL(answer: Any) -> NoReturn:
    """End the task with `answer`, as `rlm_complete` does without citations."""
    complete(answer, ())


def FINAL_VAR(name: str) -> NoReturn:
    """End the task with the value of the variable called `name`."""
    complete(look_up(str(name)), (), name)


def complete(answer: Any, citations: Any, variable: str = "", question: str = "") -> NoReturn:
    global _completion
    if _completion is None:
        _completion = _completion_of(answer, citations, variable, question)
    raise Completed


def _completion_of(answer: Any, citations: Any, variable: str, question: str) -> WaitingAnswer:
    if isinstance(answer, Summary) and not citations:
        citations = answer.citations
    if isinstance(answer, Table):
        citations = citations or [quote for quote in _quotes_behind(answer) if is_tracked(quote.origin)]
        # As in a file: each row with its document's place, and doubtful cells marked.
        answer = list(Output(io.BytesIO(), places_of).rows(answer, flat=True))
    try:
        encoded = to_json(answer)
    except (TypeError, ValueError):  # Keys that JSON cannot have, or a cycle.
        answer = repr(answer)
        encoded = to_json(answer)
    if len(encoded) > MAX_FRAME_BYTES // 8:
        raise OverLimit(
            "That answer is too long to return. Save it with rlm_write, and complete with a summary."
        )
    conclusion = Conclusion(
        answer=json.loads(encoded, parse_constant=str),
        question=question,
        findings=findings_for(answer, citations),
        evidence=evidence_for_parent(),
    )
    return WaitingAnswer(str(answer) if isinstance(answer, str) else encoded, variable, conclusion)


def _quotes_behind(table: Table) -> Iterator[Chunk]:
    """Not those of a cell that code has since changed or dropped, which they no longer bear out."""
    for row, cells in zip(table, table.cells, strict=False):
        for name, cell in cells.items():
            value = row.get(name)
            if isinstance(value, Failure) or (not cell.is_doubtful and value == cell.value):
                yield from cell.quotes


def take() -> WaitingAnswer | None:
    global _completion
    completion = _completion
    _completion = None
    return completion
