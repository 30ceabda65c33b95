"""The shell classifier and its rule packs for shellquay."""
