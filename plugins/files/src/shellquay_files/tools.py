"""The steps of each file tool: read the file, work out the page or the change, and write it."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from anyio import from_thread, to_thread

from shellquay import Call, QuayError, Result, Runtime, Secret
from shellquay_files.access import FileAccess
from shellquay_files.arguments import EditArguments, FileArguments, ReadArguments, WriteArguments
from shellquay_files.document import Change, Document, Masking
from shellquay_files.host_files import EXISTS, HostFile
from shellquay_files.masks import without_overlaps
from shellquay_files.recent_reads import RecentReads

T = TypeVar("T")
# Larger texts are handled on a thread, so that other calls don't wait.
_BYTES_ON_LOOP = 256 * 1024
_QUESTIONS = ("approval_pending", "confirmation_required")


class FileTools:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._recent = RecentReads()
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def read(self, call: Call, arguments: ReadArguments) -> Result:
        access = await FileAccess.open(self._runtime, call, arguments, writes=False)
        file = await access.read()
        if access.read_was_approved:
            self._recent.keep(_file_key(call, arguments, access), file)
        size = access.host.settings.max_output_chars
        page = await self._use(file, 0, lambda document: document.page(arguments.offset or 1, arguments.limit, size))
        return access.read_fields | page

    async def edit(self, call: Call, arguments: EditArguments) -> Result:
        async def plan(file: HostFile) -> Change:
            file.check()
            edit = partial(Document.edit, old=arguments.old, new=arguments.new, replace_all=arguments.replace_all)
            return await self._use(file, len(arguments.new), edit)

        return await self._change(call, arguments, plan, replaces=True)

    async def write(self, call: Call, arguments: WriteArguments) -> Result:
        async def plan(file: HostFile) -> Change:
            if file.state == "file" and not arguments.overwrite:
                raise file.error(*EXISTS)
            # What is in a folder that only root can enter shows when the file is written.
            if not (file.is_missing or (file.state == "denied" and arguments.sudo)):
                file.check()
            return await self._use(file, len(arguments.content), lambda document: document.rewrite(arguments.content))

        return await self._change(call, arguments, plan, replaces=arguments.overwrite)

    async def _change(
        self, call: Call, arguments: FileArguments, plan: Callable[[HostFile], Awaitable[Change]], *, replaces: bool
    ) -> Result:
        access = await FileAccess.open(self._runtime, call, arguments, writes=True)
        file_key = _file_key(call, arguments, access)
        given = [getattr(arguments, name, None) for name in ("old", "new", "replace_all", "content", "overwrite")]
        call_key = file_key, hashlib.sha256(repr(given).encode()).digest()
        # Clients send several edits of one file at once, and may spell its path in different ways.
        located = await access.locate()
        async with self._locks.setdefault((access.host.name, located.real), asyncio.Lock()):
            # A call that is repeated with the answer must write over the version that the question was about.
            file, change = self._recent.take(call_key), None
            approved = self._recent.take(file_key) if replaces else None
            if file := file or approved:
                with suppress(QuayError):  # The file may have changed since.
                    change = await plan(file)
            if not (file and change):
                file = await (access.read(located) if replaces else access.locate())
            saves_a_question = approved or access.read_was_approved
            try:
                change = change or await plan(file)
                result = await access.write(file, change)
            except BaseException as error:
                if _is_question(error):
                    self._recent.keep(call_key, file)
                if saves_a_question and not (isinstance(error, QuayError) and error.code.startswith("file_")):
                    self._recent.keep(file_key, file)
                raise
            if saves_a_question:
                self._recent.keep(file_key, replace(file, state="file", data=change.data))
            return result

    async def _use(self, file: HostFile, added: int, use: Callable[[Document], T]) -> T:
        masker = self._runtime.masker

        def find(data: bytes) -> list[Secret]:
            # A file's name can make all of it a secret, and so can the name of a link to it.
            found = (masker.find_in_file(name, data) for name in file.names)
            return max(found, key=lambda secrets: sum(each.end - each.start for each in secrets))

        by_rules = masker.searcher(known_values=False)

        def find_by_rules_and_name(data: bytes) -> list[Secret]:
            by_name = [span for name in file.names for span in masker.secrets_of_file(name, data).spans]
            return without_overlaps([*by_rules(data), *by_name])

        if len(file.data) + added <= _BYTES_ON_LOOP:
            return use(Document(file, Masking(find, find_by_rules_and_name, masker.mask_of)))

        def find_from_thread(data: bytes) -> list[Secret]:
            # Learning secrets changes the masker, so that happens on the loop, and only for the start of a long file.
            if len(data) <= _BYTES_ON_LOOP:
                return from_thread.run_sync(find, data)
            from_thread.run_sync(find, data[: data.rfind(b"\n", 0, _BYTES_ON_LOOP) + 1])
            return from_thread.run_sync(masker.searcher)(data)

        return await to_thread.run_sync(
            lambda: use(Document(file, Masking(find_from_thread, by_rules, masker.mask_of)))
        )


def _file_key(call: Call, arguments: FileArguments, access: FileAccess) -> Hashable:
    return call.principal.id, access.host.name, access.host.address, arguments.session_id, access.path, arguments.sudo


def _is_question(error: BaseException) -> bool:
    """Whether the call has ended in order to be repeated with a person's answer."""
    if isinstance(error, QuayError):
        return error.code in _QUESTIONS
    return not isinstance(error, Exception | asyncio.CancelledError)
