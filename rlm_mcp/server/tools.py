"""The nine tools: their arguments, and what a model is told about them."""

import json
import keyword
from typing import Annotated, Any, ClassVar, Literal

from mcp_types import Tool, ToolAnnotations
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rlm_mcp.clipping import brief
from rlm_mcp.errors import BadInput, OverLimit
from rlm_mcp.formatting import count
from rlm_mcp.guide.method import HELPERS

MAX_CODE_CHARACTERS = 1_000_000
# Gemini CLI adds this argument to every tool, and passes it on.
_LET_THROUGH = "wait_for_previous"


def _a_variable_name(name: str) -> str:
    if name and (not name.isidentifier() or keyword.iskeyword(name) or name.startswith("__")):
        raise ValueError("it must be a plain Python name")
    return name


def _as_json_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


Into = Annotated[str, AfterValidator(_a_variable_name)]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class Arguments(BaseModel):
    """A subclass's docstring is the tool's description."""

    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )
    one_of: ClassVar[tuple[str, ...]] = ()
    needs_input: ClassVar[bool] = True
    annotations: ClassVar[dict[str, Any]] = {"readOnlyHint": True, "openWorldHint": False}


class Load(Arguments):
    """Put a file, folder or glob (`path`), or pasted `text`, into a sandbox variable without reading it
    yourself. Start here for any large input. Gives its size, shape and a preview. A file becomes a
    str, a folder or glob a dict {path: text}. Documents, mail and archives work. format="records" gives a
    list of dicts from JSON, XML, YAML or any table; `at` says where they are ("data.items", or a sheet).
    `encoding` is optional. The variable is `into`, by default context (context_2 if taken). On
    every tool, leave `session` empty, or name one to keep it over restarts or apart from other work."""

    one_of = ("path", "text")
    path: str = ""
    text: str = ""
    format: Literal["text", "records"] = "text"
    at: str = ""
    encoding: str = ""
    into: Into = ""
    session: str = ""


class Exec(Arguments):
    """Run ordinary Python in the persistent sandbox, as in a notebook. Replies with what it printed and the
    value of a last expression: print samples and counts, as replies are cut at about 8 kB. It can read the workspace; it
    cannot write, start programs or use the network. Code counts, models interpret: for "how many" or "list
    all" by meaning use llm_map or llm_extract, never a model's own count. Helpers, no import needed:"""

    annotations = {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": True}
    code: str
    session: str = ""


class GetVar(Arguments):
    """Page through a variable: characters of a text, or items of a collection, from `offset` (default 0), at
    most `limit` (default: what fits). results[3] and context['a.py'] work. With no name, lists the variables."""

    name: str = ""
    offset: Count = 0
    limit: Count = 0
    session: str = ""


class Split(Arguments):
    """Split a `variable` (a text, or a dict or list of texts) or `text` into a list `into` (default chunks),
    losing nothing. Each chunk knows its file and lines. Strategies: size (the default: whole lines up to
    `size` characters, default 8000); lines (`lines` each, default 200); pattern (a chunk starts at each match
    of the multiline regex `pattern`; if empty, at code definitions and Markdown headings); separator (a chunk
    ends after each `separator`, default a blank line). The last two keep to `size`, and pack=true joins small
    neighbours. `overlap` (default 0) counts characters, or lines for lines."""

    one_of = ("variable", "text")
    variable: str = ""
    text: str = ""
    strategy: Literal["size", "lines", "pattern", "separator"] = "size"
    size: int = 8000
    lines: int = 200
    pattern: str = ""
    separator: str = "\n\n"
    overlap: int = 0
    pack: bool = False
    into: Into = ""
    session: str = ""


class _Asking(Arguments):
    """What llm_query and llm_batch share."""

    annotations = Exec.annotations
    query: str
    variable: str = ""
    reply_schema: Annotated[str, BeforeValidator(_as_json_text)] = Field("", alias="schema")
    model: Literal["fast", "strong"] = "fast"
    fresh: bool = False
    recursive: bool = False
    into: Into = ""
    session: str = ""


class Query(_Asking):
    """Ask a sub-model one `query` about a `variable` or `text`, or about neither. It sees only that. `schema`
    is JSON Schema as text, for a checked JSON reply. `model` is fast by default. Replies are cached;
    fresh=true asks anew. recursive=true starts a child RLM with a sandbox of its own, which costs more, for a
    part that needs several steps. The reply is also kept in `into` (default reply)."""

    one_of = ("variable", "text")
    needs_input = False
    text: str = ""


class Batch(_Asking):
    """Ask a sub-model the same `query` about each item of a list `variable` (such as chunks), or of `items`,
    in parallel. Results go to `into` (default results), in input order; replies with a tally, the failures
    and a preview. Running it again sends only what failed. Other options as in llm_query. To count or find
    things, use llm_map or llm_extract in rlm_exec instead."""

    one_of = ("variable", "items")
    items: list[str] = Field(default_factory=list)


class Complete(Arguments):
    """End the task with the `answer`, or the `variable` that holds it. Stops running work and returns a receipt:
    citations, coverage, failures, cost. Each citation is "path:LINE: exact quote" or "path:FIRST-LAST: exact
    quote", and is checked against the source. `question` titles the report. Variables stay."""

    one_of = ("answer", "variable")
    annotations = {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False}
    answer: str = ""
    variable: str = ""
    citations: list[str] = Field(default_factory=list)
    question: str = ""
    session: str = ""


class Write(Arguments):
    """Save a `variable` to `path` inside the workspace, without passing it through your context: as .json,
    .jsonl, .csv or .xlsx by the extension, else as text. A {path: text} dict goes to a folder ("out/") as files.
    Refuses an existing file unless overwrite=true."""

    annotations = {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False}
    variable: str = Field(min_length=1)
    path: str = Field(min_length=1)
    overwrite: bool = False
    session: str = ""


class Manage(Arguments):
    """status (the default; shows the budget left). wait: get the reply of work that answered "running", which keeps its session busy.
    cancel: stop it. list: the
    sessions. reset: drop the variables. close: save, and free the memory. budget: give this session lower
    caps of its own on `usd`, `calls` or `steps` (0 leaves one as it is)."""

    annotations = Write.annotations
    action: Literal["status", "wait", "cancel", "list", "reset", "close", "budget"] = "status"
    usd: float = Field(0, ge=0)
    calls: Count = 0
    steps: Count = 0
    session: str = ""

    @property
    def has_caps(self) -> bool:
        return bool(self.usd or self.calls or self.steps)


TOOLS: dict[str, type[Arguments]] = {
    "rlm_load": Load, "rlm_exec": Exec, "rlm_get_var": GetVar, "rlm_chunk": Split, "llm_query": Query,
    "llm_batch": Batch, "rlm_complete": Complete, "rlm_write": Write, "rlm_session": Manage,
}  # fmt: skip
_USER_HELPER_BYTES = 600  # What is left of the 9,000 bytes that the whole list may take.


def listing(user_helpers: list[str]) -> list[Tool]:
    tools = []
    for name, kind in TOOLS.items():
        description = " ".join((kind.__doc__ or "").split())
        if kind is Exec:
            description += f"\n{HELPERS}"
        if kind is Exec and user_helpers:
            description += f"\n{_fitted(user_helpers)}"
        tool = Tool(
            name=name,
            description=description,
            input_schema=_flat_schema(kind),
            annotations=ToolAnnotations(**kind.annotations),
        )
        tools.append(tool)
    return tools


def _fitted(lines: list[str]) -> str:
    """Whole lines if they fit the list's size, else names. The instructions have them all."""
    whole = "\n".join(lines)
    if len(json.dumps(whole)) <= _USER_HELPER_BYTES:
        return whole
    names = ", ".join(line.partition("(")[0] for line in lines)
    return brief(names, _USER_HELPER_BYTES - 50)


def _flat_schema(kind: type[Arguments]) -> dict[str, Any]:
    """Some hosts strip defaults and bounds, so the descriptions carry those, and the schema only types."""
    schema = kind.model_json_schema()
    properties = {
        name: {key: about[key] for key in ("type", "enum", "items") if key in about}
        for name, about in schema["properties"].items()
    }
    flat: dict[str, Any] = {"type": "object", "properties": properties}
    if "required" in schema:
        flat["required"] = schema["required"]
    return flat


def parse(tool: str, given: dict[str, Any]) -> Arguments:
    kind = TOOLS.get(tool)
    if not kind:
        raise BadInput(f"There is no tool {brief(tool, 60)!r}. The tools are: {', '.join(TOOLS)}.")
    present = {name: value for name, value in given.items() if value is not None and name != _LET_THROUGH}
    try:
        arguments = kind.model_validate(present)
    except ValidationError as error:
        problem = "; ".join(map(_invalid_argument, error.errors()[:5]))
    else:
        problem = _misuse(arguments)
    if problem:
        names = ", ".join(field.alias or name for name, field in kind.model_fields.items())
        more = " Other options are those of load(), in rlm_exec." * (kind is Load)
        raise BadInput(f"Not run: {problem}. {tool} takes: {names}.{more}")
    if isinstance(arguments, Exec) and len(arguments.code) > MAX_CODE_CHARACTERS:
        limit = count(MAX_CODE_CHARACTERS, "character")
        raise OverLimit(f"Not run: the code is over the limit of {limit}. Bring data in with rlm_load.")
    return arguments


def _misuse(arguments: Arguments) -> str:
    """What is wrong with arguments that each have the right type, if anything is."""
    inputs = [name for name in arguments.one_of if getattr(arguments, name)]
    choice = " or ".join(f"`{name}`" for name in arguments.one_of)
    if len(inputs) > 1:
        return f"give {choice}, not both"
    if arguments.one_of and arguments.needs_input and not inputs:
        return f"give {choice}"
    if isinstance(arguments, Exec) and not arguments.code.strip():
        return "`code` is empty"
    if isinstance(arguments, Manage) and arguments.has_caps and arguments.action != "budget":
        return 'usd, calls and steps go with action="budget"'
    return ""


def _invalid_argument(error: Any) -> str:
    name = brief(str(error["loc"][0]), 60)
    if error["type"] == "extra_forbidden":
        return f"unknown argument `{name}`"
    if error["type"] == "missing":
        return f"`{name}` is missing"
    return f"bad `{name}` ({error['msg'].removeprefix('Value error, ')})"
