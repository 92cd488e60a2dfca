"""Roots that are no host agent: the loop, child RLMs, and `ask`."""
