"""Lending tools to someone else over the network. Part of the public API."""


class Gateway:
    """Serves tools to the holders of credentials that it issues."""
