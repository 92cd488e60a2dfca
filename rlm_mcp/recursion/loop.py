"""The root loop: the strong model writes a step, the sandbox runs it, until one completes."""

from rlm_mcp.errors import ModelError, OverBudget, OverLimit, RlmError
from rlm_mcp.guide import hints, replies, root
from rlm_mcp.models.budget import shown
from rlm_mcp.models.endpoint import Messages
from rlm_mcp.models.ledger import Amount
from rlm_mcp.models.request import Request
from rlm_mcp.protocol import Message
from rlm_mcp.recursion.blocks import code_blocks
from rlm_mcp.sessions.job import Job
from rlm_mcp.sessions.run import Run


async def solve(run: Run, question: str, shape: str, fresh: bool = False) -> Message:
    """The completion: answer, receipt and evidence. Raises if a limit comes first, and never guesses."""
    settings = run.services.config.now
    messages = [{"role": "system", "content": root.system(hints.user_helpers(settings.helpers))}]
    news = root.question(question, shape)
    for steps_left in range(settings.max_steps, 0, -1):
        budget_left, is_tight = _budget_left(run, len(news) + sum(len(m["content"]) for m in messages))
        allowance = root.allowance(steps_left, budget_left, last=steps_left == 1 or is_tight)
        messages.append({"role": "user", "content": f"{news}\n\n{allowance}"})
        reply = await _next_step(run, messages, fresh)
        messages.append({"role": "assistant", "content": reply})

        outputs = []
        for code in code_blocks(reply):
            outcome = await run.step(Job("rlm_exec", {"code": code}))
            if outcome.completion:
                return outcome.completion
            if not run.is_open:
                raise RlmError(f"The sandbox failed: {outcome.text}")
            outputs.append(outcome.text or "(no output)")
            if outcome.state != "ok":
                break  # Later blocks were written to follow a success.
        body = "\n".join(outputs) or root.NO_CODE
        news = replies.assemble(run.take_notices(), body, [""], settings.reply_bytes)
    raise OverLimit(f"No answer within {settings.max_steps} steps (RLM_MAX_STEPS).")


async def _next_step(run: Run, messages: Messages, fresh: bool) -> str:
    gateway, payer = run.services.gateway, run.payer(Job("root", {}), purpose="root")
    request: Request = await gateway.ask_one("strong", list(messages), payer, fresh)
    if request.text is None:
        assert request.failure
        if request.failure.kind in ("empty", "cut_off"):
            return f"(This reply was lost. {request.failure})"
        raise (OverBudget if request.failure.kind == "budget" else ModelError)(
            f"The root model failed: {request.failure}"
        )
    return request.text


def _budget_left(run: Run, prompt_characters: int) -> tuple[str, bool]:
    """What is left, in words, and whether it may not pay for another step after this one."""
    left: Amount = run.services.gateway.budget.left(
        run.services.config.now.model_for("strong"), run.account.meter
    )
    spent = run.account.meter.spent
    usd_for_two_steps = 4 * prompt_characters * spent.usd / spent.tokens if spent.tokens else 0
    is_tight = left.calls <= 1 or left.tokens < 2 * prompt_characters or left.usd < usd_for_two_steps
    return ", ".join(shown(unit, getattr(left, unit)) for unit in ("calls", "tokens", "usd")), is_tight
