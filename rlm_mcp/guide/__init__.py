"""All that a root reads: the method, hints, and the wording of replies."""
