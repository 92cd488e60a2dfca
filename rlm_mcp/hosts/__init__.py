"""The agents that host us: installing into them, and the /rlm mode. Imports nothing: hooks pass through."""
