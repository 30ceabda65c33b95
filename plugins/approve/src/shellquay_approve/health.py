"""`shellquay doctor` checks: can the configured backends reach a person?"""

from shellquay import Application, Health, QuayError
from shellquay_approve.console import approvals_folder
from shellquay_approve.pending import PendingApprovals
from shellquay_approve.protocol import ApprovalServer

SUBJECT = "approvals"


async def check_backends(runtime: Application) -> list[Health]:
    names = [approver.name for approver in runtime.approvers]
    advice = f'Set approvers = ["elicitation", "console"] in {runtime.config.file}.'
    if not names:
        return [Health(SUBJECT, "warning", "no backend is in use, so actions that need approval are refused", advice)]
    found = [Health(SUBJECT, "ok", f"asks through {', then '.join(names)}")]
    if "console" in names:
        folder = approvals_folder(runtime.config.home)
        server = ApprovalServer(folder, PendingApprovals(0))
        try:
            await server.open()
        except QuayError as error:
            problem = f"a server can't listen for consoles: {error.__cause__}"
            return [Health(SUBJECT, "failed", problem, f"Remove {folder}; it is recreated when needed.")]
        finally:
            server.close()
        if later := names[names.index("console") + 1 :]:
            problem = f"{later[0]} is not reached, because console keeps every request until it is answered"
            found.append(Health(SUBJECT, "warning", problem, "Put console last in approvers, or leave it out."))
    if "token" in names:
        found.append(Health(SUBJECT, "warning", "with token, an agent can approve its own actions", advice))
    return found
