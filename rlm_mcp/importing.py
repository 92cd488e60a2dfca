"""Import a module that has much of the program behind it."""

import gc
import importlib
from types import ModuleType


def import_for_good(name: str) -> ModuleType:
    """What imports make lives to the end, so it is kept from the garbage collector.

    Looking through it would take a fifth of a start, and after a fork would copy every page.
    """
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
