"""`shellquay doctor` checks for terminals."""

from shellquay import Application, Health, QuayError
from shellquay_terminal.commands import NO_GATEWAY
from shellquay_terminal.emulator import HOW_TO_INSTALL, NOT_INSTALLED, is_installed, load_emulator


async def check(runtime: Application) -> list[Health]:
    if not is_installed():
        return [Health("terminals", "warning", NOT_INSTALLED, HOW_TO_INSTALL)]
    try:
        load_emulator()(24, 80, None)
    except QuayError as error:
        advice = "Reinstall pyghostty, or add terminal to disabled_plugins."
        return [Health("terminals", "failed", error.message, advice)]
    if not runtime.gateways:
        return [Health("terminals", "warning", "shell_open works, but `terminal share` doesn't.", NO_GATEWAY)]
    return [Health("terminals", "ok", "the emulator loads")]
