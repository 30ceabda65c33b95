"""Finds out whether an action's sudo commands need a password, and answers their prompts while it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from shellquay import ApprovalRequest, Config, QuayError, Runtime, SudoAccess, SudoProvider
from shellquay_approve.sudo.helper import Helper
from shellquay_approve.sudo.passwords import KEEP_SEC, Password, Passwords
from shellquay_approve.sudo.rules import Rules
from shellquay_approve.sudo.uses import Use, uses_of

_REJECTED_WITHIN_SEC = 30


class ConsoleSudo(SudoProvider):
    def __init__(self, config: Config, runtime: Runtime) -> None:
        self._passwords = Passwords(config, runtime.masker)
        self._open: set[_Access] = set()

    async def open(self, request: ApprovalRequest, *, approved: bool, hints: list[str]) -> SudoAccess | None:
        uses = uses_of(request.action)
        if not uses or (helper := await Helper.start(request.action.host)) is None:
            return None
        access = _Access(request, helper, self._passwords, approved, hints)
        try:
            if await access.prepare(uses):
                self._open.add(access)
                access.serve().add_done_callback(lambda _: self._open.discard(access))
                return access
        except BaseException:
            helper.close()
            raise
        helper.close()
        return None

    async def release(self, principal_id: str | None) -> None:
        for access in list(self._open):
            if principal_id in (None, access.request.call.principal.id):
                access.close()
        if principal_id is None:
            await self._passwords.close()


class _Access(SudoAccess):
    def __init__(
        self, request: ApprovalRequest, helper: Helper, passwords: Passwords, approved: bool, hints: list[str]
    ) -> None:
        self.request = request
        self._helper = helper
        self._passwords = passwords
        self._approved = approved
        self._hints = hints
        self._password: Password | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def prepare(self, uses: list[Use]) -> bool:
        """Get the password if it is sure to be needed. False if the action's `sudo` is best left alone."""
        helper, patterns = self._helper, [use.pattern for use in uses if not use.obstacle]
        self.function = helper.function(patterns)
        if self._approved and len(patterns) == len(uses):
            self._password = await self._passwords.kept(helper)
            if self._password:
                return True
        # By default, sudo lists the rules without a password only if one of them is NOPASSWD.
        listing = await helper.probe("-ll")
        rules = Rules(listing.output)
        if not listing.prompts and (listing.exit_code != 0 or rules.never_ask):
            return False
        needing = [use for use in uses if rules.need_password(use)]
        if needing and (listing.prompts or (await helper.probe("-v")).prompts):
            if obstacle := next((use.obstacle for use in needing if use.obstacle), None):
                raise QuayError("sudo_password_required", f"Nothing ran: sudo needs a password, and {obstacle}.")
            self._password = await self._passwords.ask(self.request, helper, approved=self._approved)
        return bool(patterns)

    def serve(self) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(self._answer_prompts()))
        return self._tasks[0]

    def close(self, after: Callable[[], Awaitable[object]] | None = None) -> None:
        if after:
            self._tasks.append(asyncio.create_task(self._close_after(after)))
            return
        self._helper.close()
        for task in self._tasks:
            task.cancel()

    async def _close_after(self, after: Callable[[], Awaitable[object]]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_SEC):
                await after()
        self.close()

    async def _answer_prompts(self) -> None:
        answered: dict[int, tuple[float, Password]] = {}
        failed = False
        with suppress(QuayError):
            async for prompt in self._helper.prompts():
                when, password = answered.pop(prompt.sudo_pid, (0.0, None))
                if password and time.monotonic() - when < _REJECTED_WITHIN_SEC:
                    password.forget()  # The same sudo asks again, so it didn't take this one.
                password = None if failed else await self._current_password()
                if password:
                    answered[prompt.sudo_pid] = time.monotonic(), password
                failed = password is None
                await self._helper.answer(prompt, password.value if password else None)

    async def _current_password(self) -> Password | None:
        """The command is under way, so it waits for a person if the password has expired or was not foreseen."""
        if self._password and self._password.value:
            return self._password
        hint = ""

        def show(text: str) -> None:
            nonlocal hint
            if hint:
                self._hints.remove(hint)
            if hint := text:
                self._hints.append(hint)

        try:
            self._password = await self._passwords.ask(
                self.request,
                self._helper,
                approved=self._approved,
                waiting=lambda instruction: show(f"sudo is waiting for a password. {instruction}"),
            )
        except QuayError as error:
            show(f"sudo was ended before it ran its command. {error.message}")
            return None
        show("")
        return self._password
