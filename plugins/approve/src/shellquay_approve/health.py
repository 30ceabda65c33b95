"""Whether the chosen backends can reach a person."""

from shellquay import Health, QuayError, Runtime
from shellquay_approve.console import folder_in
from shellquay_approve.desk import Desk
from shellquay_approve.exchange import Counter

SUBJECT = "approvals"


async def check_backends(runtime: Runtime) -> list[Health]:
    names = [approver.name for approver in runtime.approvers]
    mend = f'Set approvers = ["elicitation", "console"] in {runtime.config.file}.'
    if not names:
        return [Health(SUBJECT, "warning", "no backend is in use, so what needs approval is refused", mend)]
    found = [Health(SUBJECT, "ok", f"asks through {', then '.join(names)}")]
    if "console" in names:
        folder = folder_in(runtime.config.home)
        counter = Counter(folder, Desk(0))
        try:
            await counter.open()
        except QuayError as error:
            problem = f"a server can't listen for consoles: {error.__cause__}"
            return [Health(SUBJECT, "failed", problem, f"Remove {folder}; it is made again when needed.")]
        finally:
            counter.close()
        if later := names[names.index("console") + 1 :]:
            problem = f"{later[0]} is not reached, because console keeps every request until it is answered"
            found.append(Health(SUBJECT, "warning", problem, "Put console last in approvers, or leave it out."))
    if "token" in names:
        found.append(Health(SUBJECT, "warning", "with token, an agent can approve its own actions", mend))
    return found
