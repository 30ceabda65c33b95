"""Learning the secrets that one command may print, before its output leaves."""

from __future__ import annotations

import codecs
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.grading import Grade
from shellquay.contracts.hosts import HostCache
from shellquay.contracts.redaction import FileRequest, Secret, SecretSources
from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.known import Holder
from shellquay.output.masking import WITHHELD, Masker
from shellquay.programs import run_script
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.pipes import OutputPipes
from shellquay.sessions.quoting import quote
from shellquay.sessions.sources.capture import FilteringCapture
from shellquay.sessions.sources.script import READ_FILES, FilesReport, arguments
from shellquay.sessions.sources.watch import FileVersions, WatchedFiles

_READ_WITHIN_SEC = 10

_versions: WeakKeyDictionary[HostCache, FileVersions] = WeakKeyDictionary()


class JobSources:
    """The command's own shell reports the files, before and after it. Where it can't, `refresh` reads them."""

    def __init__(self, action: Action, masker: Masker, sources: Sequence[SecretSources], hints: list[str]) -> None:
        self._host, self._cwd = action.host, action.cwd or ""
        self._masker = masker
        self._sources = sources
        self._hints = hints
        self._before = [request for each in sources for request in each.files]
        after = [request for each in sources for request in each.files_after]
        self._after = self._before + after if after or action.verdict.grade > Grade.SAFE else []
        self._read_after = False
        self._versions = _versions.get(self._host.cache) or _versions.setdefault(self._host.cache, FileVersions())
        self._files = masker.holder()
        for each in sources:
            each.partly_read = self._versions.long_files

    @classmethod
    def of(cls, action: Action, masker: Masker, hints: list[str]) -> JobSources | None:
        sources = masker.sources(action) if isinstance(action, CommandAction) else []
        return cls(action, masker, sources, hints) if sources else None

    def steps(self, watched: WatchedFiles, pipes: OutputPipes, marker: str) -> tuple[bytes, bytes]:
        """The steps of a frame that report the files before and after the command."""
        receivers = {}

        def read(requests: Sequence[FileRequest], stamp: bytes) -> bytes:
            nonce, known = new_nonce(), self._versions.known(requests)
            receivers[nonce] = partial(self._take_report, requests, known, time.monotonic(), watched)
            words = _words(self._arguments(requests, known))
            return b"__sq_read %b %b %b %b&&:;" % (marker.encode(), nonce, stamp, words)

        before = after = b""
        if self._before:
            older, absent = watched.tests(self._before, self._host, self._cwd)
            self._files.values |= watched.secrets_for(self._before, self._host)
            # The stamp is touched only if it is out of date, since it also vouches for other commands' files.
            before = b"__sq_z=%b;" % watched.stamp_name
            before += b"__sq_older %b&&__sq_z=" % _words(older) if older else b"\\:"
            before += b"&&:;" if absent is None else b"&&__sq_absent %b||" % _words(absent)
            before += read(self._before, b'"$__sq_z"')
        if self._after:
            after = read(self._after, quote(watched.stamp_name))
        pipes.expect_on_stdout(dict(receivers))
        return before, after

    async def refresh(self, cwd: str, *, sudo: bool = True) -> None:
        """Read the files over a channel of their own. If the host doesn't answer, what is known has to do."""
        requests = [each._replace(folder=cwd) if each.folder == "." else each for each in self._after or self._before]
        if not sudo:
            requests = [each._replace(kind="file") if each.kind == "sudo" else each for each in requests]
        if not requests:
            return
        known, asked = self._versions.known(requests), time.monotonic()
        words = [os.fsdecode(word) for word in self._arguments(requests, known)]
        with suppress(QuayError):
            found = await run_script(self._host, READ_FILES, ["", "", *words], timeout_sec=_READ_WITHIN_SEC)
            self._take_report(requests, known, asked, None, found.stdout[1:-1])

    async def finish(self, cwd: str) -> None:
        """The command has ended. Its shell has not reported if it ended too, or if a process was left behind."""
        if self._after and not self._read_after:
            await self.refresh(cwd)

    def take_variables(self, changed: Mapping[str, str], holder: Holder) -> None:
        with self._masker.withholding_on_failure():
            for name, text in changed.items():
                if values := [value for each in self._sources for value in each.values_in_variable(name, text)]:
                    holder.values[name] = {*holder.values.get(name, ()), *values}
                    self._masker.remember_all(values)

    def filtering(self, captures: Sequence[Capture]) -> tuple[Capture, Capture]:
        """The captures to use in place of these, from which nothing was taken."""
        stdout, stderr = (
            FilteringCapture(self._masker, plain, self._host.settings.encoding, partial(self._mask, stream))
            if any(stream in each.streams for each in self._sources)
            else plain
            for stream, plain in enumerate(captures)
        )
        return stdout, stderr

    def _mask(self, stream: int, data: bytes) -> bytes:
        spans = [Secret(0, len(data), WITHHELD)]
        with self._masker.withholding_on_failure():
            sources = [each for each in self._sources if stream in each.streams]
            found = [each.find_in_output(stream, data, self._files.values) for each in sources]
            self._masker.remember_all(value for each in found for value in each.values)
            self._hints += [each.hint for each in sources if each.hint and each.hint not in self._hints]
            spans = [span for each in found for span in each.spans]
        return self._masker.with_masks(data, spans)

    def _arguments(self, requests: Sequence[FileRequest], known: Collection[bytes]) -> list[bytes]:
        names = [name for each in self._sources for name in each.folder_files]
        return arguments(self._host, requests, list(known), names)

    def _take_report(
        self,
        requests: Sequence[FileRequest],
        known: Mapping[bytes, Sequence[bytes]],
        asked: float,
        watched: WatchedFiles | None,
        body: bytes,
    ) -> None:
        report = FilesReport.parse(body, self._host)
        for file in report.files:
            if file.data is None:
                values = known.get(file.version, ())
            else:
                values = _with_wide_forms(self._values_in(file.path, file.data), file.bytes_per_character)
                self._versions.add(file.version, values, asked)
            self._files.values[file.path] = values
            if watched:
                watched.secrets.values[file.path] = values
            self._masker.remember_all(values)
        self._versions.note_matches(requests, report, self._host)
        if watched:
            watched.note(requests, report)
        self._read_after |= requests is self._after

    def _values_in(self, path: str, data: bytes) -> list[bytes]:
        # Without its NUL bytes, UTF-16 is readable as far as it is ASCII.
        data = data.removeprefix(codecs.BOM_UTF16_LE).removeprefix(codecs.BOM_UTF16_BE)
        if self._host.settings.encoding != "utf-8":
            data = self._host.decode(data).encode()
        values = [*self._masker.secrets_of_file(path, data).values]
        with self._masker.withholding_on_failure():
            values += [value for each in self._sources for value in each.values_in_file(path, data)]
        return values


def _with_wide_forms(values: list[bytes], width: int) -> list[bytes]:
    """Add how `cut` and `cat -v` print a value from UTF-16 or UTF-32, which leaves no mark to decode it by."""
    if not 2 <= width <= 4:
        return values
    gaps = [nul * (1 if width == 2 else 3) for nul in (b"\0", b"^@")]
    return values + [gap.join(bytes([byte]) for byte in value) for value in values for gap in gaps]


def _words(words: Sequence[bytes]) -> bytes:
    return b" ".join(map(quote, words))
