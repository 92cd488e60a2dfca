"""An MCP server that makes your agent the root of a Recursive Language Model.

This module imports nothing: the confined worker and the hosts' hooks both pass through it.
"""

__version__ = "0.1.0"
