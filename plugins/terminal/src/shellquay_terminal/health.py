"""`shellquay doctor` checks for terminals."""

from shellquay import Health, Runtime
from shellquay_terminal.commands import NO_GATEWAY
from shellquay_terminal.emulator import new_emulator


async def check(runtime: Runtime) -> list[Health]:
    try:
        new_emulator(24, 80, None)
    except (ImportError, OSError) as error:
        mend = "Reinstall pyghostty, or add terminal to disabled_plugins."
        return [Health("terminals", "failed", f"The emulator doesn't load: {error}", mend)]
    if not runtime.gateways:
        return [Health("terminals", "warning", "shell_open works, but `terminal share` doesn't.", NO_GATEWAY)]
    return [Health("terminals", "ok", "the emulator loads")]
