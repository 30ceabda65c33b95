"""Expiring grants and MCP over HTTP for shellquay."""
