"""The one path that every action takes before it runs.

authorise -> rewrite -> classify -> fence -> approve -> audit intent

Running, cleaning, masking and shaping follow in the tool, which ends by finishing its `Ticket`.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from shellquay.audit import Journal, Ticket
from shellquay.contracts.approval import Action, Answer, Approver
from shellquay.contracts.calls import Arguments, Call
from shellquay.contracts.commands import Rewrite, Rewriter
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.syntax import Source
from shellquay.errors import QuayError
from shellquay.hosts import Hosts
from shellquay.pipeline import approvals
from shellquay.pipeline.fence import Fence
from shellquay.pipeline.grader import Grader
from shellquay.sessions import environment
from shellquay.sessions.links import Unreachable, while_reachable


class Pipeline:
    def __init__(
        self,
        hosts: Hosts,
        rewriters: Sequence[Rewriter],
        grader: Grader,
        approvers: Sequence[Approver],
        journal: Journal,
    ) -> None:
        self._hosts = hosts
        self._rewriters = rewriters
        self._grader = grader
        self._approvers = approvers
        self._journal = journal

    async def reach(
        self,
        call: Call,
        name: str | None,
        transport: str | None = None,
        arguments: Arguments | None = None,
        *,
        within_sec: float | None = None,
    ) -> Host:
        """Authorise the caller for a host and connect to it."""
        call.principal.check()
        host = await self._hosts.resolve(call.principal, name, transport, arguments)
        await self.connect(call, host, within_sec)
        return host

    async def connect(self, call: Call, host: Host, within_sec: float | None = None) -> None:
        """Make sure of a connection. One that the transport calls new is an action of its own.

        The time that a person takes to answer doesn't count toward `within_sec`.
        """

        async def gate(text: str, detail: str) -> None:
            verdict = Verdict.of(Finding(Grade.PRIVILEGED, "connects to a host that is not yet trusted"))
            limit.reschedule(None)
            tickets.append(await self.admit(call, Action(host, text, verdict, detail=detail)))
            limit.reschedule(asyncio.get_running_loop().time() + within_sec if within_sec else None)

        tickets: list[Ticket] = []
        try:
            try:
                async with asyncio.timeout(within_sec) as limit:
                    await host.transport.connect(host, gate)
            except TimeoutError:
                raise Unreachable(host) from None
        except BaseException as error:
            for ticket in tickets:
                await ticket.fail(error)
            raise
        for ticket in tickets:
            await ticket.finish("ok")
        async with while_reachable(host, within_sec):
            await environment.load(host)

    async def rewrite(self, source: Source, host: Host, fence: Fence | None = None) -> Rewrite | None:
        """The command's machine-readable form, where there is one with the same grade and it is not refused."""
        verdict = self.classify(source, host, fence=fence).verdict
        if verdict.refusal:
            return None
        offers = [offer for each in self._rewriters if (offer := await each.rewrite(source.text, host))]
        for offer in sorted(offers, key=lambda offer: offer.command == source.text):
            rewritten = replace(source, text=offer.command)
            if rewritten == source or self._grader.grade(rewritten, host)[1].grade == verdict.grade:
                return offer
        return None

    def classify(self, source: Source, host: Host, session_id: str | None = None, fence: Fence | None = None) -> Action:
        """Grade a command, and hold it against the host's fence and any further one."""
        script, verdict = self._grader.grade(source, host)
        for each in filter(None, (Fence(host.settings.allow, host.settings.deny), fence)):
            # Classifiers find unreadable parts too, such as the program in `sed 'e…'`.
            unreadable = tuple(finding for finding in verdict.findings if finding.grade == Grade.OPAQUE)
            if objection := each.objection(replace(script, unreadable=unreadable)):
                refusal = Finding(verdict.grade, f"Refused, because {objection}.", refusal="command_denied")
                verdict = Verdict.of(*verdict.findings, refusal)
        return Action(host, source.text, verdict, session_id, source.cwd, script=script)

    async def admit(self, call: Call, action: Action, *, covered_by: str | None = None) -> Ticket:
        """Approve an action and record the intent, or record the refusal and raise it.

        `covered_by` names an earlier decision that already covers this action, such as the approval
        of the terminal that a keystroke goes to. Then nobody is asked again.
        """
        ticket = Ticket(self._journal, call, action)
        try:
            answer = None
            if self._needs_approval(call, action) and covered_by is None:
                answer = await approvals.ask(self._approvers, call, action, self._journal.masker.command)
                # The grant or the host's mode may have changed while the person was thinking.
                self._needs_approval(call, replace(action, host=self._hosts.current(action.host)))
            elif covered_by is not None:
                answer = Answer(True, covered_by)
        except QuayError as error:
            await ticket.fail(error, "refused")
            raise
        ticket.approval_note = answer.note if answer else ""
        await ticket.begin(answer.by if answer else None)
        return ticket

    def _needs_approval(self, call: Call, action: Action) -> bool:
        """Raises where the action is refused outright."""
        principal, host, verdict = call.principal, action.host, action.verdict
        principal.check()
        if principal.hosts is not None and host.name not in principal.hosts:
            raise QuayError("host_not_found", f"Host {host.name} is out of reach.")
        if (finding := verdict.refusal) and finding.refusal:
            raise QuayError(finding.refusal, finding.reason)
        mode = host.settings.approval_mode
        if principal.read_only and verdict.grade > Grade.SAFE:
            mode = "read-only"
        decision = approvals.decide(mode, verdict.grade)
        if decision == "refuse":
            message = f"Refused: this is {approvals.why(action)}, and host {host.name} is in {mode} mode."
            raise QuayError("command_denied", message)
        return decision == "ask"
