"""Explains the failure of a sudo that needed a password and was given none."""

import re

from shellquay import Action, Observer, QuayError, Result

_PASSWORD_REQUIRED = (
    r"(?m)^(?:sudo(?:-rs)?: (?:a password is required|a terminal is required to read|no tty present"
    r"|interactive authentication is required|no password was provided)"
    r"|doas: (?:Authentication required|a tty is required))"
)
_PROGRAMS = {"sudo", "doas"}
_TAIL_CHARS = 2000


class SudoObserver(Observer):
    def __init__(self, *, has_terminals: bool, has_console: bool) -> None:
        self._has_console = has_console
        self._has_terminals = has_terminals

    def after_command(self, action: Action, result: Result) -> None:
        script = action.script
        if _PROGRAMS.isdisjoint(command.program for command in script.commands):
            return
        # A pipeline hides sudo's exit code.
        piped = script.structure is None or any(_PROGRAMS & {*stages[:-1]} for stages in script.structure.pipelines)
        if not (result.get("exit_code") or piped):
            return
        if any(re.search(_PASSWORD_REQUIRED, result.get(stream, "")[-_TAIL_CHARS:]) for stream in ("stderr", "stdout")):
            advice = "Ask the user to run it, or to allow it with NOPASSWD in sudoers."
            if self._has_console:
                advice = (
                    "The user is asked for it only for a plain `sudo` in the command itself: not with -n, -S or -A, "
                    "in a script or under another program. Check what has already run before you try that."
                )
            if self._has_terminals:
                advice += " Or start it with shell_open, where the user can type the password."
            # Other commands on the line may have run, so the error includes their output.
            message = f"sudo needed a password and got none. {advice}"
            raise QuayError("sudo_password_required", message, **result)
