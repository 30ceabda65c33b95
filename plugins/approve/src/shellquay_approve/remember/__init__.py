"""Approvals that a person asks to have remembered."""
