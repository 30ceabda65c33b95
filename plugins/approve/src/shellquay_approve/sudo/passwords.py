"""Asking a person for an account's password, checking it, and keeping it for five minutes."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import closing

from shellquay import Answer, ApprovalRequest, Config, Masker, PasswordPending, QuayError, Refusal, printable, shorten
from shellquay_approve.console import POLL_SEC, ConsoleApprover
from shellquay_approve.pending import PendingRequest
from shellquay_approve.sudo.helper import Helper

KEEP_SEC = 300


class Password:
    """One that sudo has accepted."""

    def __init__(self, value: bytes) -> None:
        self._value: bytes | None = value
        # The event loop's clock stops while a laptop sleeps.
        self._expires_at = time.time() + KEEP_SEC
        asyncio.get_running_loop().call_later(KEEP_SEC, self.forget)

    @property
    def value(self) -> bytes | None:
        return self._value if time.time() < self._expires_at else None

    def forget(self) -> None:
        self._value = None


class _Question:
    """It outlasts the call, so that a wrong password is asked for again while the person is still there."""

    entry: PendingRequest
    task: asyncio.Task[Password]

    def __init__(self, account: Hashable, approved: bool) -> None:
        self.account = account
        self.approved = approved
        self.waiters = 0
        self.was_answered = False
        self.reported_to_caller = False

    async def refusal(self) -> tuple[Answer, float] | None:
        """Wait for its end. Return the person's no, and how long that is kept for the repeated call."""
        await asyncio.wait([self.task])
        answer = self.entry.answer
        return (answer, KEEP_SEC) if answer and not answer.approved else None


class Passwords:
    def __init__(self, config: Config, masker: Masker) -> None:
        self._console = ConsoleApprover(config)
        self._masker = masker
        self._kept: dict[Hashable, Password] = {}
        self._questions: dict[Hashable, _Question] = {}
        self._checking: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def kept(self, helper: Helper) -> Password | None:
        """The account's password, if sudo still takes it. A changed one fails once, before anything runs."""
        async with self._checking[account := _account(helper)]:
            password = self._kept.get(account)
            if password and (value := password.value):
                accepted = False
                try:
                    accepted = await _is_accepted(helper, value)
                finally:
                    if not accepted:
                        password.forget()
        return password if password and password.value else None

    async def ask(
        self, request: ApprovalRequest, helper: Helper, *, approved: bool, waiting: Callable[[str], None] | None = None
    ) -> Password:
        """Have a person type it for this action. One typed for another action will do if this one is `approved`.

        An action that has started passes `waiting`, which is told what the user must do. It waits with no console too.
        """
        call, console, account = request.call, self._console, _account(helper)
        await console.listen()
        key, announced = (account, request.key), False
        while True:
            if approved and (password := self._kept.get(account)) and password.value:
                return password
            question = self._questions.get(key) or self._begin(key, request, helper, approved)
            if question.task.done():
                del self._questions[key]
                if not question.task.cancelled() and (password := question.task.result()).value:
                    return password
                continue
            question.waiters += 1
            try:
                if waiting:
                    waiting(console.instruction(call, f"type the password at request {question.entry.id}"))
                elif console.is_open() and time.monotonic() < console.deadline(call):
                    if not announced:
                        await call.client.progress("Waiting for a person to type the sudo password in a console")
                    announced = True
                elif question.entry.answer is None:
                    question.reported_to_caller = call.client.can_repeat
                    raise self._pending_error(request, helper, question)
                await asyncio.wait([question.task], timeout=POLL_SEC)
            except BaseException:
                if question.waiters == 1 and not question.reported_to_caller:
                    question.task.cancel()
                raise
            finally:
                question.waiters -= 1

    async def close(self) -> None:
        for question in self._questions.values():
            question.task.cancel()
        for password in self._kept.values():
            password.forget()
        await self._console.close()

    def _begin(self, key: Hashable, request: ApprovalRequest, helper: Helper, approved: bool) -> _Question:
        question = _Question(_account(helper), approved)
        question.entry = self._enqueue(request, helper, "")
        question.task = asyncio.create_task(self._until_accepted(question, request, helper))
        self._questions[key] = question
        self._hold_others(question.account)

        def drop() -> None:
            if self._questions.get(key) is question:
                del self._questions[key]

        def ended(task: asyncio.Task[Password]) -> None:
            self._console.approvals.remove(question.entry)
            self._hold_others(question.account)
            # A repeated call collects a refusal, or the password for an action that may not use the kept one.
            error = None if task.cancelled() else task.exception()
            collectable = not task.cancelled() and (error or not approved) and not question.entry.expired
            asyncio.get_running_loop().call_later(KEEP_SEC if collectable else 2 * POLL_SEC, drop)

        question.task.add_done_callback(ended)
        return question

    def _hold_others(self, account: Hashable) -> None:
        """From a person's first answer until sudo accepts one, consoles show no other request for that password."""
        questions = [each for each in self._questions.values() if each.account == account and not each.task.done()]
        in_progress = any(each.was_answered for each in questions)
        for each in questions:
            each.entry.held = in_progress and not each.was_answered

    def _enqueue(self, request: ApprovalRequest, helper: Helper, problem: str) -> PendingRequest:
        entry = self._console.approvals.get_or_create(request)
        entry.password_prompt = printable(f"{problem}sudo password for {helper.user} on {helper.host.name}")
        return entry

    async def _until_accepted(self, question: _Question, request: ApprovalRequest, account: Helper) -> Password:
        host = account.host
        while True:
            typed = await self._typed(question.entry)
            self._console.approvals.remove(question.entry)
            question.was_answered = True
            self._hold_others(question.account)
            # The call that asked may have returned, and closed its own helper.
            if (helper := await Helper.start(host)) is None:
                raise QuayError("sudo_unavailable", f"sudo can no longer be reached on host {host.name}.")
            with closing(helper):
                value = typed.encode(host.settings.encoding, "replace")
                accepted = await _is_accepted(helper, value)
            if accepted:
                break
            del typed, value
            question.entry = self._enqueue(request, account, "Wrong password. ")
        # Masks in place of the user's name, in every path, would tell the agent what the password is.
        if typed.casefold() not in account.public_names:
            self._masker.remember(typed)
        password = self._kept[question.account] = Password(value)
        for other in self._questions.values():
            if other is not question and other.approved and other.account == question.account:
                other.task.cancel()
                self._console.approvals.remove(other.entry)
        return password

    async def _typed(self, entry: PendingRequest) -> str:
        while not (entry.resolved.is_set() or entry.expired):
            await entry.wait(POLL_SEC)
        typed, entry.password = entry.password, ""
        if typed:
            return typed
        if entry.answer is None:
            raise QuayError("sudo_password_required", "sudo needs a password, and nobody typed it in time.")
        message = "The person would not give sudo the password. Don't try to do the same thing in another way."
        raise Refusal("command_denied", f"{message} {entry.answer.note}".rstrip(), by=entry.answer.by)

    def _pending_error(self, request: ApprovalRequest, helper: Helper, question: _Question) -> QuayError:
        entry = question.entry
        problem = f"Nothing ran yet: sudo needs {helper.user}'s password on host {helper.host.name}."
        if not request.call.client.can_repeat:
            advice = "Start `shellquay approve` in another terminal, run this again, and type the password there."
            return QuayError("sudo_password_required", f"{problem} {advice}")
        instruction = self._console.instruction(request.call, f"type it at request {entry.id}")
        left = entry.expires_at - time.time()
        error = PasswordPending(
            "sudo_password_required",
            f"{problem} {instruction} When they have, repeat this call unchanged; it needs no second approval. "
            "Never ask for the password yourself.",
            request_id=entry.id,
            expires_in_sec=round(left),
        )
        error.keep_sec, error.answered = left + KEEP_SEC, question.refusal
        return error


def _account(helper: Helper) -> Hashable:
    """A host gets a new `cache` when its settings name another machine."""
    return helper.host.cache, helper.host.address, helper.user


async def _is_accepted(helper: Helper, password: bytes) -> bool:
    """One attempt. Raises if sudo fails for any other reason than a wrong password."""
    probe = await helper.probe("-v", password)
    if probe.exit_code == 0:
        return True
    said = shorten(" ".join(probe.output).strip(), 300)
    if len(set(probe.prompts)) > 1:
        said = f"it also asks {probe.prompts[-1].strip()!r}. Use a terminal, where the user can type the answers."
    elif len(probe.prompts) > 1 or "incorrect password" in said:
        return False
    raise QuayError("sudo_unavailable", f"sudo can't be used on host {helper.host.name}: {said}")
