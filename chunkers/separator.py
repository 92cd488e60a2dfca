"""Chunks that end after each separator."""

import re

from chunkers.sections import at_cuts
from chunkers.spans import Split


def by_separator(
    text: str, separator: str = "\n\n", size: int = 8000, overlap: int = 0, pack: bool = False
) -> Split:
    if not separator:
        raise ValueError("separator must not be empty")
    cuts = [match.end() for match in re.finditer(re.escape(separator), text)]
    return at_cuts(text, cuts, size, overlap, pack)
