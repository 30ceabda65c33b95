"""Giving sudo a password that a person types into a console."""
