"""Tools that read, edit and write files on any host, for shellquay."""
