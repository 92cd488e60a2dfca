"""Turn cut points into spans of bounded size."""

from itertools import pairwise

from chunkers.size import fill
from chunkers.spans import Span, Split, check_window


def at_cuts(text: str, cuts: list[int], size: int, overlap: int, pack: bool) -> Split:
    """Cut at each offset (ascending). Sections over `size` are split; `pack` joins neighbours up to it."""
    check_window("size", size, overlap)
    sections: list[Span] = []
    for start, end in pairwise([0, *cuts, len(text)]):
        if pack and sections and end - sections[-1][0] <= size - overlap:
            sections[-1] = (sections[-1][0], end)
        elif start < end:
            sections.append((start, end))

    spans: list[Span] = []
    for start, end in sections:
        reach = max(start - overlap, spans[-1][0] + 1) if spans else 0
        if end - start <= size:
            spans.append((max(reach, end - size), end))
        else:
            spans.extend(fill(text, reach, start, end, size, overlap))
    return Split(spans, len(cuts))
