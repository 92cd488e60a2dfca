"""What a root model has been told and has said, kept within its window and its budget."""

import hashlib
import re

from rlm_mcp.errors import ModelError, OverBudget
from rlm_mcp.guide import hints, root
from rlm_mcp.models.budget import shown
from rlm_mcp.sessions.job import Job
from rlm_mcp.sessions.run import Run

_MOST_LOST_REPLIES = 3
# What differs when the same work is run again, now from the cache.
_TALLIES = re.compile(
    r"^(llm_\w+: [\d,]+ of [\d,]+ answered)(?: \([\d,]+ from the cache\)| in .*?(?= Labels: | [\d,]+ FAILED|$))",
    re.MULTILINE,
)


class Conversation:
    def __init__(self, run: Run, subject: str, fresh: bool) -> None:
        """`subject` tells apart, in the cache, inputs that have the same shape."""
        self._run, self._fresh = run, fresh
        self._gateway = run.services.gateway
        system = root.system(hints.user_helpers(run.services.config.now.helpers))
        self._messages = [{"role": "system", "content": system}]
        self._history = hashlib.sha256(f"{subject}{system}".encode())
        self._keys: list[str] = []
        self._lost = 0

    async def next_step(self, news: str, steps_left: int) -> str:
        run = self._run
        budget_left, is_tight = self._budget_left(len(news))
        run.forced = "the steps ran out" if steps_left == 1 else "the budget ran out" if is_tight else ""
        allowance = root.allowance(steps_left, budget_left, last=bool(run.forced))
        self._messages.append({"role": "user", "content": f"{news}\n\n{allowance}"})
        await self._fit_window()
        # The budget left is new every time. It stays out of the key, or no root would ever find its cached replies.
        self._history.update((_TALLIES.sub(r"\1", news) + run.forced).encode(errors="replace"))
        payer = run.payer(Job("root", {}), purpose="root")
        request = await self._gateway.ask_one(
            "strong", list(self._messages), payer, self._fresh, self._history.hexdigest()
        )
        self._keys.append(request.key)
        self._lost = self._lost + 1 if request.failure else 0
        if (failure := request.failure) and (
            failure.kind not in ("empty", "cut_off") or self._lost == _MOST_LOST_REPLIES
        ):
            raise (OverBudget if failure.kind == "budget" else ModelError)(
                f"The root model failed: {failure}"
            )
        reply = request.text or f"(This reply was lost. {failure})"
        self._messages.append({"role": "assistant", "content": reply})
        self._history.update(reply.encode(errors="replace"))
        return reply

    def forget(self) -> None:
        """These replies led nowhere, so another try should not repeat them."""
        self._gateway.cache.forget(self._keys)

    def _budget_left(self, new_characters: int) -> tuple[str, bool]:
        """What is left, in words, and whether it may not pay for another step after this one."""
        meter = self._run.account.meter
        left = self._gateway.budget.left(self._run.services.config.now.model_for("strong"), meter)
        prompt = new_characters + sum(len(message["content"]) for message in self._messages)
        usd_for_two_steps = 2 * prompt * meter.spent.usd / meter.spent.tokens if meter.spent.tokens else 0
        is_tight = left.calls <= 1 or left.tokens < 2 * prompt or left.usd < usd_for_two_steps
        return ", ".join(shown(unit, getattr(left, unit)) for unit in ("calls", "tokens", "usd")), is_tight

    async def _fit_window(self) -> None:
        """The oldest outputs give way. The question, the code and the variables stay."""
        endpoint = await self._gateway.endpoint("strong", lambda status: None)
        for index in range(3, len(self._messages) - 1, 2):
            if (
                endpoint.profile.window
                and endpoint.likely_input(self._messages) > 0.6 * endpoint.profile.window
            ):
                self._messages[index] = {"role": "user", "content": root.REMOVED}
