"""Applies the rule packs to parsed commands."""
