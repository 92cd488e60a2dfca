"""The MCP server: nine thin tools, and the transports."""
