"""MCP prompts: `/rlm` for hosts that have no commands of their own. None is named `rlm`, which breaks Gemini's."""

import mcp_types as types
from mcp.shared.exceptions import MCPError

from rlm_mcp.guide.method import GATHER, MODE

_PROMPTS = {
    "rlm-on": (
        "Work the RLM way for the rest of this conversation",
        f"{MODE}\nThis holds until I turn RLM mode off.",
    ),
    "rlm-off": (
        "Stop working the RLM way",
        "RLM mode is off. Use the rlm tools only where they are the best choice.",
    ),
    "rlm-task": ("Do one task the RLM way", f"{MODE}\nThis holds for the following task only."),
    "rlm-gather": ("Gather the files that matter to a task, with lines and reasons", GATHER),
}
_WITH_A_TASK = ("rlm-task", "rlm-gather")


def listing() -> list[types.Prompt]:
    task = [types.PromptArgument(name="task", description="What you want done", required=True)]
    return [
        types.Prompt(name=name, description=description, arguments=task if name in _WITH_A_TASK else [])
        for name, (description, _) in _PROMPTS.items()
    ]


def render(name: str, arguments: dict[str, str]) -> types.GetPromptResult:
    if name not in _PROMPTS:
        raise MCPError(
            types.INVALID_PARAMS, f"There is no prompt {name!r}. There are: {', '.join(_PROMPTS)}."
        )
    description, text = _PROMPTS[name]
    if name in _WITH_A_TASK:
        if not arguments.get("task", "").strip():
            raise MCPError(types.INVALID_PARAMS, f"{name} needs the argument `task`.")
        text += f"\n\nThe task: {arguments['task']}"
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=description, messages=[message])
