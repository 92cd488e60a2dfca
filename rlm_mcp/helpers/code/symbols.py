"""`symbols`: every function, method, class and type, as records that know their place."""

from collections import Counter
from typing import Any, Self

from chunkers import LineIndex
from rlm_mcp.formatting import count, percent
from rlm_mcp.helpers.code.definitions import Definition
from rlm_mcp.helpers.code.outlines import outlines_in
from rlm_mcp.helpers.code.parsing import Sources, path_of
from rlm_mcp.helpers.code.pieces import flat_pieces, lines_in_no_symbol
from rlm_mcp.helpers.core.notes import note
from rlm_mcp.helpers.core.texts import Chunk, Record, index_of, place_of
from rlm_mcp.helpers.formats.memory import collector_paused
from rlm_mcp.helpers.formats.report import some

_DEEPEST_INDENT = 200


class Symbol(Record):
    """A definition in source code, with the keys "name", "kind", "parent", "signature" and "text"."""

    __slots__ = ()

    @property
    def text(self) -> Chunk:
        """The whole definition, with its decorators."""
        text: Chunk = self["text"]
        return text

    def __repr__(self) -> str:
        """Without the text, so that a list of them reads as an outline."""
        fields = {key: value for key, value in self.items() if key != "text"}
        return f"{place_of(self)}: {fields}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol, *super().__reduce__()[1:]

    @classmethod
    def of(cls, definition: Definition, index: LineIndex, offset: int) -> Self:
        text = Chunk(index, _with_indent(index.text, offset + definition.start), offset + definition.end)
        fields = {
            "name": definition.name,
            "kind": definition.kind,
            "parent": definition.parent,
            "signature": definition.signature,
            "text": text,
        }
        first = text.start_line
        return cls(fields, text.origin, text.start, text.end, first, first + text.count("\n"))


@collector_paused()
def symbols(data: Any, *, flat: bool = False, language: str | None = None) -> list[Symbol]:
    """List the functions, methods, classes and types in loaded source code, from a real parser.

    Use it to outline code, to find where a name is defined, or to put a question to every function. It reads
    Python, JavaScript, TypeScript, Go, Rust, Java, Kotlin, Scala, Swift, C, C++, C#, Ruby, PHP and shell. The
    reply says what was left out. `language` is for a text whose file name does not tell it.

    Returns a record for each definition, nested ones too, in the order of the files. Its keys are "name",
    "kind" (function, method, class, struct, interface, trait, enum, type, module, macro or property), "parent"
    (the name of what holds it, or None), "signature" and "text". `.text` is the whole definition, and `.source`,
    `.start_line` and `.end_line` its place. It can be cited, searched or given to llm_map as it is. A callback,
    such as a route's handler, is a function with a name like "app.get('/users', …)".

    To judge all of the code, pass flat=True. Then no record lies inside another, and what is in no function,
    such as top-level statements and a class's fields, comes as records of the kind "code".

    Example:
        pieces = symbols(load("src"), flat=True)
        risky = llm_map("Does it swallow an exception?", pieces, labels=["yes", "no"])
        print([piece for piece, answer in risky.ok() if answer == "yes"])
    """
    sources = Sources(data, language)
    found: list[Symbol] = []
    left_out: Counter[str] = Counter()
    for text, _, outline in outlines_in(sources):
        if flat:
            definitions = flat_pieces(outline, text)
        else:
            definitions = [each for each in outline.definitions if each.is_symbol]
            left_out[path_of(text) or "the text"] += lines_in_no_symbol(outline, text)
        index, offset = index_of(text)
        found += (Symbol.of(definition, index, offset) for definition in definitions)
    sources.tell()
    if left_out.total():
        share = left_out.total() / sum(text.count("\n") + 1 for text, _ in sources.parsable)
        most = some([path for path, _ in (+left_out).most_common()])
        note(
            f"In no symbol: {count(left_out.total(), 'line')} of code ({percent(share)} of all lines), most in "
            f"{most}. flat=True gives those too, and each function once."
        )
    return found


def _with_indent(text: str, start: int) -> int:
    """The start of the line, if only its indentation stands before `start`."""
    before = text[max(start - _DEEPEST_INDENT, 0) : start].rpartition("\n")[2]
    return start if before.strip() else start - len(before)
