"""A name for some text, by its content."""

import hashlib
from collections.abc import Iterable


def digest(pieces: Iterable[str], length: int = 32) -> str:
    found = hashlib.sha256()
    for piece in pieces:
        found.update(piece.encode(errors="surrogatepass"))
    return found.hexdigest()[:length]
