"""For imports that have much of the program behind them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def kept_for_good() -> Iterator[None]:
    """What imports make lives to the end, so it is kept from the garbage collector.

    Looking through it would take a fifth of a start, and after a fork would copy every page.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
