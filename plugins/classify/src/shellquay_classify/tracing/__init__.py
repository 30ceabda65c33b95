"""Follows a command line through its variables, folders and scripts, given facts about the host."""
