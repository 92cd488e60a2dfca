"""How the views put a trace's texts and figures into words."""

import json
from typing import Any

Text = str | dict[str, Any]
"""A text as it is, or by reference: see `events.excerpt`."""


def is_excerpt(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"start", "characters", "sha256"}


def kept(text: Text) -> str:
    """All that the trace holds of a text, and how much it does not."""
    if isinstance(text, str):
        return text
    return f"{text['start']}… (+{text['characters'] - len(text['start']):,} characters)"


def one_line(value: Any, length: int) -> str:
    """The start of any value, with an ellipsis where there is more."""
    if is_excerpt(value):
        value = value["start"] + "…"
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= length else text[: length - 1] + "…"


def gist(args: dict[str, Any], length: int) -> str:
    """What a step was asked to do, in one line."""
    if "code" not in args:
        given = (f"{name}={one_line(value, length)}" for name, value in args.items() if value)
        return one_line(" ".join(given), length)
    code = args["code"]["start"] if is_excerpt(args["code"]) else str(args["code"])
    lines = [line for line in code.split("\n") if line.strip()]
    telling = [line for line in lines if not line.startswith(("import ", "from "))] or lines
    return one_line(" ⏎ ".join(telling), length)


def outcome(output: Text) -> str:
    """The last thing that a failed step said before its footer: in a traceback, the error."""
    lines = [line for line in kept(output).split("\n") if line.strip() and not line.startswith("[session ")]
    errors = [line for line in lines if line.partition(":")[0].isidentifier()]
    return (errors[-1:] or lines or [""])[0]


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "price unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def percent(fraction: float) -> str:
    """Never rounded to all or to nothing: both are claims."""
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{min(max(fraction, 0.001), 0.999):.1%}"


def budget(event: dict[str, Any]) -> str:
    if "refusal" in event:
        return f"Refused by the budget: {event['refusal']}"
    caps = [
        dollars(cap) if name == "usd" else f"{cap:,} {name}"
        for name, cap in event["caps"].items()
        if cap is not None
    ]
    return f"Budget set to {', '.join(caps)}" if caps else "No budget of the session's own"
