"""Chunks that start at each match of a pattern, or at each definition or heading."""

import re

from chunkers.outline import outline
from chunkers.sections import at_cuts
from chunkers.spans import Split


def by_pattern(
    text: str, pattern: str | re.Pattern[str], size: int = 8000, overlap: int = 0, pack: bool = False
) -> Split:
    """`^` and `$` match at every line, unless the pattern comes compiled."""
    compiled = re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
    return at_cuts(text, [match.start() for match in compiled.finditer(text)], size, overlap, pack)


def by_definitions(
    text: str, filename: str = "", size: int = 8000, overlap: int = 0, pack: bool = False
) -> Split:
    """Start at top-level definitions and Markdown headings. `filename` tells a heading from a comment."""
    return at_cuts(text, outline(text, filename), size, overlap, pack)
