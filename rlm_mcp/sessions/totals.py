"""`totals.json`: a session's meter and its count of steps, stored apart from its trace."""

import contextlib
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rlm_mcp import home
from rlm_mcp.models.budget import Meter
from rlm_mcp.models.ledger import Amount
from rlm_mcp.sessions import sealed
from rlm_mcp.trace.events import Event

FILE_NAME = "totals.json"


@dataclass
class Totals:
    meter: Meter = field(default_factory=Meter)
    steps: int = 0

    def count(self, event: Event) -> bool:
        """Follow the steps, and return whether the event is a reason to store the totals at once."""
        if event["type"] == "step_start" and event["run"] == "" and isinstance(event["step"], int):
            self.steps = event["step"]
            return True
        return event["type"] == "budget" and "caps" in event

    def replay(self, event: Event) -> None:
        """Rebuild the totals from a trace."""
        self.count(event)
        match event["type"]:
            case "call":
                self.meter.add(
                    event["requests"], event["input_tokens"] + event["output_tokens"], event["usd"]
                )
                self.meter.cached += event["cached"]
            case "budget" if "caps" in event:
                self.meter.caps.update(event["caps"])


def read(folder: Path) -> Totals | None:
    """None for a session of format 1, or if both copies are lost. The trace then has the same facts."""
    with contextlib.suppress(sealed.Damaged):
        if stored := sealed.read_either(folder / FILE_NAME):
            spent = Amount(stored["calls"], stored["tokens"], stored["usd"])
            meter = Meter(spent, cached=stored["cached"], price_known=stored["price_known"])
            meter.caps.update(stored["caps"])
            return Totals(meter, stored["steps"])
    return None


def write(folder: Path, totals: Totals, durably: bool) -> None:
    """This follows model calls, so it writes in place. If a crash tears one copy, the other is whole."""
    meter = totals.meter
    counts = {"steps": totals.steps, "cached": meter.cached, **asdict(meter.spent)}
    encoded = sealed.encode({"caps": meter.caps, **counts, "price_known": meter.price_known})
    for path in (folder / FILE_NAME, sealed.copy_of(folder / FILE_NAME)):
        descriptor = home.private_opener(str(path), os.O_WRONLY | os.O_CREAT)
        try:
            os.write(descriptor, encoded)
            os.ftruncate(descriptor, len(encoded))
            if durably:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
