"""Core's MCP tools."""
