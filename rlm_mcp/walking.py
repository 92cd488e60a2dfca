"""Which paths under a folder a glob and the .gitignore files leave in."""

import re
from pathlib import Path

import rignore

from rlm_mcp.errors import BadInput, OverLimit

MAX_FILES = 200_000

_CHARACTER_CLASS = re.compile(r"\[[!^]?\]?[^\]]*\]")


def kept(top: Path, pattern: str, root: Path) -> set[str]:
    """Files and folders. A glob takes ignored files too, and enters ignored folders unless it has `**`."""
    _check(pattern)
    deep = not pattern or "**" in pattern
    # The walker stops looking upward at a repository's top, but knows nothing of our root.
    in_repository = (root / ".git").exists()
    upward = top != root and (
        in_repository or not any((above / ".gitignore").exists() for above in root.parents)
    )
    walker = rignore.walk(
        top, ignore_hidden=False, read_ignore_files=False, read_global_git_ignore=False,
        read_git_ignore=deep, read_git_exclude=deep, require_git=in_repository and upward, read_parents_ignores=upward,
        overrides=[*([f"/{pattern}"] if pattern else []), "!.git"],
        max_depth=None if deep else pattern.count("/") + 1,
    )  # fmt: skip
    paths: set[str] = set()
    while len(paths) <= MAX_FILES:
        try:
            paths.add(str(next(walker)))
        except StopIteration:
            return paths
        except (OSError, ValueError):
            continue  # An unreadable folder, or a name that is not UTF-8. The caller's listing counts those.
    raise OverLimit(f"That is more than {MAX_FILES:,} files and folders. Name a narrower folder or glob.")


def _check(pattern: str) -> None:
    """The walker drops a glob that it cannot parse, and then everything matches."""
    unescaped = re.sub(r"\\.", "_", pattern)
    ranges = [
        pair
        for members in _CHARACTER_CLASS.findall(unescaped)
        for pair in re.findall(r"(.)-(.)", members[1:-1])
    ]
    rest, replaced = _CHARACTER_CLASS.sub("", unescaped), 1
    while replaced:
        rest, replaced = re.subn(r"\{[^{}]*\}", "", rest)
    if re.search(r"[\[{}\\]", rest) or any(first > last for first, last in ranges):
        raise BadInput(f"Bad glob {pattern!r}: a bracket or brace is not closed, or a range runs backward.")
