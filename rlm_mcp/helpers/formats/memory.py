"""Refusing what will not fit, before the work is done."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from rlm_mcp.errors import OverLimit
from rlm_mcp.formatting import size
from rlm_mcp.helpers.core.limits import free_memory

COPIES_WHILE_LOADING = 2
"""Bytes and text stand side by side, and then the text and its located copy."""

_WAYS_OUT = (
    "Take less at a time, `del` large variables, or ask the user to raise RLM_MEMORY_MB. A text file can be streamed, "
    "with grep(pattern, Path(path)) or `for line in open(path)` (gzip.open and its like if it is compressed)."
)


def too_large(what: str, needed: float | None = None) -> OverLimit:
    need = f"about {size(int(needed))} of memory" if needed else "more memory than is left"
    return OverLimit(f"{what} needs {need}; the sandbox has {size(free_memory())} free. {_WAYS_OUT}")


def require(needed: float, what: str) -> None:
    # Asking costs more than reading a small file, and a repository has thousands of those.
    if needed > 2**20 and needed > free_memory():
        raise too_large(what, needed)


def release(error: BaseException | None) -> None:
    """An error's frames hold all that a reader had made so far, for as long as anything holds the error."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
    gc.collect()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records and hits hold no cycles, and going over them again and again made the time grow faster than the file."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
