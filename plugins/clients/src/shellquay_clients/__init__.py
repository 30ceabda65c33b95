"""MCP client registration for shellquay."""
