"""Registers shellquay with MCP clients, and guards their own shells.

The hooks are in plugin.py, because `shellquay hook` imports this package and has no time to import core.
"""
