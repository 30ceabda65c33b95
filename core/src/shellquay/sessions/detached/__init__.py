"""Jobs that outlast their link, their session and the server. Their output and status are files on the host."""
