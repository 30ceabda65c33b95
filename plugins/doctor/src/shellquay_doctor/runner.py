"""Running all checks concurrently. A check that raises or hangs is reported as failed."""

import asyncio
from dataclasses import dataclass
from functools import partial

from shellquay import Application, Health, HealthCheck, QuayError
from shellquay_doctor import round_trip
from shellquay_doctor.hosts import host_checks
from shellquay_doctor.setup import check_permissions, check_settings

_PLUGIN_ADVICE = "Fix this error, or list the plugin in disabled_plugins and tell its authors."


@dataclass
class _Running:
    subject: str
    task: asyncio.Task[list[Health]]


class CheckRunner:
    def __init__(self, runtime: Application, timeout_sec: float) -> None:
        self._runtime = runtime
        self._timeout_sec = timeout_sec
        self._found: list[Health] = []
        self._running: list[_Running] = []

    async def run(self) -> None:
        """Return when all checks have ended, or the time is up."""
        runtime = self._runtime
        self._found = check_settings(runtime)
        checks: list[tuple[str, HealthCheck]] = []
        if all(each.status != "failed" for each in self._found):
            checks = [(round_trip.SUBJECT, round_trip.check_round_trip), *host_checks(runtime)]
        self._found += check_permissions(runtime.home)
        try:
            checks += [(_owner(check), check) for check in runtime.health_checks]
        except QuayError as error:
            self._found.append(Health("plugins", "failed", error.message, _PLUGIN_ADVICE))
        self._running = [_Running(name, asyncio.create_task(_run_check(name, check))) for name, check in checks]
        if self._running:
            await asyncio.wait([each.task for each in self._running], timeout=self._timeout_sec)

    def findings(self) -> list[Health]:
        """The findings so far. This only reads, so another thread can call it while the loop is stuck."""
        found = list(self._found)
        for each in self._running:
            if each.task.done() and not each.task.cancelled():
                found += each.task.result()
            else:
                message = f"the check did not finish in {self._timeout_sec:g} s"
                advice = "See whether what it checks is up and answering, or allow more time with --timeout."
                found.append(Health(each.subject, "failed", message, advice))
        return _grouped(found)


def _grouped(found: list[Health]) -> list[Health]:
    """Group the findings by subject, and drop repeated messages."""
    # Bad settings, which come first, make many later checks fail with the same words.
    cause = found[0].message if found and found[0].status == "failed" else None
    by_subject: dict[str, dict[str, Health]] = {}
    for each in found:
        if each is found[0] or each.message != cause:
            # A transport's own check of a host comes after ours, and has more specific advice.
            by_subject.setdefault(each.subject, {})[each.message] = each
    return [each for by_message in by_subject.values() for each in by_message.values()]


async def _run_check(subject: str, check: HealthCheck) -> list[Health]:
    try:
        found = list(await check())
        if not all(isinstance(each, Health) for each in found):
            raise TypeError("it must return a list of Health")
        return found
    except QuayError as error:
        return [Health(subject, "failed", error.message, _PLUGIN_ADVICE)]
    except (Exception, SystemExit) as error:
        return [Health(subject, "failed", f"the check failed: {type(error).__name__}: {error}", _PLUGIN_ADVICE)]


def _owner(check: HealthCheck) -> str:
    function = check.func if isinstance(check, partial) else check
    return (getattr(function, "__module__", None) or "plugin").partition(".")[0].removeprefix("shellquay_")
