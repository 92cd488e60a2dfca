"""Caps on dollars, calls and tokens. A call reserves the most that it can cost before it is made."""

import asyncio
import contextlib
import math
from dataclasses import dataclass
from typing import Any

from rlm_mcp.errors import BadInput, OverBudget
from rlm_mcp.models.backend import Profile
from rlm_mcp.models.ledger import Amount, Ledger
from rlm_mcp.settings import Config

_UNITS = ("calls", "tokens", "usd")
_SETTLING_SECONDS = 60


class Meter:
    """One session's spend, its children's included, and its own lower caps."""

    def __init__(self) -> None:
        self.spent, self.held = Amount(), Amount()
        self.cached = 0
        self.price_known = True
        self.caps: dict[str, float | None] = {"usd": None, "calls": None, "steps": None}

    def add(self, calls: int, tokens: int, usd: float | None) -> None:
        self.spent += Amount(calls, tokens, usd or 0)
        self.price_known &= usd is not None or not calls

    def usage(self) -> dict[str, Any]:
        """Calls in flight count: the provider has them."""
        return {
            "calls": int(self.spent.calls + self.held.calls),
            "tokens": int(self.spent.tokens),
            "usd": self.spent.usd if self.price_known else None,
            "cached": self.cached,
        }

    def lower(self, **caps: float) -> None:
        for name, cap in caps.items():
            if cap > (self.caps[name] or math.inf):
                raise BadInput(
                    f"This session's cap on {name} is {self.caps[name]:g}, and no tool raises a cap. Ask the user."
                )
        self.caps.update({name: cap for name, cap in caps.items() if cap})


@dataclass(frozen=True)
class Hold:
    id: int
    amount: Amount
    max_tokens: int
    meter: Meter


@dataclass(frozen=True)
class _Scope:
    daily: bool
    caps: Amount
    spent: Amount
    held: Amount

    def refusal(self, unit: str, need: str) -> OverBudget:
        cap, spent = getattr(self.caps, unit), getattr(self.spent, unit)
        left = f"{shown(unit, max(cap - spent, 0))} of {shown(unit, cap)}"
        if not self.daily:
            return OverBudget(
                f"{need}, and this session's own cap leaves {left}. Do less, or ask the user whether to go on in a new session."
            )
        return OverBudget(
            f"{need}, and the 24-hour cap leaves {left} (RLM_MAX_{unit.upper()}). Narrow the input, or ask the user "
            f"to raise it: `rlm-mcp config set max_{unit} N`, which needs no restart."
        )


def shown(unit: str, number: float) -> str:
    if unit != "usd":
        return f"{number:,.0f} {unit}"
    return (
        f"${number:,.2f}"
        if number >= 0.1 or not number
        else f"${number:.{1 - math.floor(math.log10(number))}f}"
    )


def cost(profile: Profile, input_tokens: float, output_tokens: float, calls: int = 1) -> Amount:
    usd = input_tokens * (profile.usd_per_input_token or 0) + output_tokens * (
        profile.usd_per_output_token or 0
    )
    return Amount(calls, input_tokens + output_tokens, usd)


class Budget:
    def __init__(self, config: Config) -> None:
        self._config, self._ledger = config, Ledger()
        self._settled = asyncio.Event()

    def left_today(self, model: str) -> list[tuple[str, float, float]]:
        """Each unit, with what is left of its 24-hour cap, and that cap."""
        caps, spent = self._daily(model)
        return [
            (unit, max(getattr(caps - spent, unit), 0), getattr(caps, unit))
            for unit in ("usd", "calls", "tokens")
        ]

    def _daily(self, model: str) -> tuple[Amount, Amount]:
        """The 24-hour caps, and what is spent of them."""
        settings = self._config.now
        return Amount(settings.call_cap(model), settings.max_tokens, settings.max_usd), self._ledger.spent(
            self._counts_apart(model)
        )

    def left(self, model: str, meter: Meter) -> Amount:
        rooms = [scope.caps - scope.spent for scope in self._scopes(model, meter)]
        return Amount(*(max(min(getattr(room, unit) for room in rooms), 0) for unit in _UNITS))

    def admit(self, model: str, estimate: Amount, meter: Meter) -> None:
        """Refuse a batch that cannot fit, before it spends."""
        with self._ledger.transaction():
            self._ledger.settle_abandoned()
        for scope in self._scopes(model, meter):
            if unit := _short_of(estimate, scope.caps - scope.spent):
                price = f" and {shown('usd', estimate.usd)}" if estimate.usd else ""
                need = f"{shown('calls', estimate.calls)}, about {shown('tokens', estimate.tokens)}{price}"
                raise scope.refusal(unit, f"Not started, and nothing was spent: this needs {need}")

    async def reserve(
        self, model: str, profile: Profile, input_tokens: int, replies: range, meter: Meter
    ) -> Hold:
        """Hold the cost of a call with the longest reply in `replies` that the caps leave room for.

        Where only other calls' holds are in the way, wait: they mostly cost far less than they reserve.
        """
        while True:
            with self._ledger.transaction():
                scopes = self._scopes(model, meter)
                longest = min(_longest_reply(scope, profile, input_tokens, replies) for scope in scopes)
                amount = cost(profile, input_tokens, longest)
                if not any(_short_of(amount, scope.caps - scope.spent - scope.held) for scope in scopes):
                    hold = self._ledger.hold(
                        amount, model.startswith("host/"), self._config.now.call_timeout + _SETTLING_SECONDS
                    )
                    break
                self._ledger.settle_abandoned()
            # Another process settles without telling us.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await self._settled.wait()
        meter.held += amount
        return Hold(hold, amount, longest, meter)

    def settle(self, hold: Hold, actual: Amount) -> None:
        hold.meter.held -= hold.amount
        self._settled.set()
        self._settled.clear()
        with self._ledger.transaction():
            self._ledger.settle(hold.id, actual)

    def _counts_apart(self, model: str) -> bool:
        """The lower default for `host/` protects a subscription, which other models' calls do not use."""
        return model.startswith("host/") and self._config.now.max_calls is None

    def _scopes(self, model: str, meter: Meter) -> list[_Scope]:
        own = Amount(meter.caps["calls"] or math.inf, math.inf, meter.caps["usd"] or math.inf)
        return [
            _Scope(False, own, meter.spent, meter.held),
            _Scope(True, *self._daily(model), self._ledger.held(self._counts_apart(model))),
        ]


def _short_of(need: Amount, room: Amount) -> str | None:
    return next((unit for unit in _UNITS if getattr(need, unit) > max(getattr(room, unit), 0) + 1e-12), None)


def _longest_reply(scope: _Scope, profile: Profile, input_tokens: int, replies: range) -> int:
    room, least = scope.caps - scope.spent, cost(profile, input_tokens, replies.start)
    if unit := _short_of(least, room):
        raise scope.refusal(unit, f"Stopped: the next call could take {shown(unit, getattr(least, unit))}")
    spare = room - least
    by_price = spare.usd / profile.usd_per_output_token if profile.usd_per_output_token else math.inf
    return int(min(replies.stop, replies.start + max(min(spare.tokens, by_price), 0)))
