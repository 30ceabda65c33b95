"""`shellquay hook`: the pre-tool and post-tool hook for a client's own shell.

Loading core and the plugins takes longer than the hook may. So the process that a client starts (command.py,
protocols.py, connection.py) imports only the standard library, and passes the command to a server that stays running.
"""
