"""Sends shellquay's audit log to syslog or an OTLP collector."""
