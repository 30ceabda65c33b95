"""The output fields of a run result."""

from collections.abc import Sequence

from shellquay.contracts.calls import Result
from shellquay.contracts.commands import ParseError, Rewrite
from shellquay.contracts.redaction import MASK_PREFIX
from shellquay.output.budget import Budget, GrepLines
from shellquay.output.capture import Part
from shellquay.output.excerpt import Excerpt, share
from shellquay.output.grep import Grep
from shellquay.output.masking import Masker
from shellquay.output.rows import compact, fit
from shellquay.output.spool import Spool
from shellquay.output.store import OutputStore

MAX_PARSED_BYTES = 4 * 1024 * 1024
_STREAMS = ("stdout", "stderr")
_UNSEARCHED = "The middle of the output was dropped before this grep was given, so it is unsearched."
_OVERWRITTEN = (
    "Some text in {streams} was overwritten, as a progress display does, and only its last version is shown. "
    "If you need all of it, pipe the output through `cat -v`."
)


class Shaper:
    def __init__(self, masker: Masker, store: OutputStore) -> None:
        self._masker = masker
        self._store = store

    async def shape(self, parts: Sequence[Part], budget: Budget, limit: int, owner: str) -> Result:
        """Fit stdout and stderr together into `limit` characters."""
        result: Result = {"stdout": "", "stderr": "", "truncated": False}
        excerpts: list[Excerpt | None] = []
        unsearched = False
        for part in parts:
            shown = part.spool
            if budget.grep and shown.total:
                grep = await self.grep(part, budget.grep)
                shown = grep.matches
                unsearched |= grep.blocks.missed
            excerpts.append(await Excerpt.of(shown, self._masker, limit, budget.keep) if part.spool.total else None)
        limits = share(limit, *(0 if excerpt is None else len(excerpt) for excerpt in excerpts))
        for name, part, excerpt, own_limit in zip(_STREAMS, parts, excerpts, limits, strict=True):
            if excerpt is None:
                continue
            result[name] = excerpt.text(own_limit)
            cut = excerpt.cut or (budget.grep is not None and excerpt.lines < part.spool.lines)
            if cut or excerpt.encoding:
                meta: Result = {"total_bytes": part.spool.total, "lines_total": part.spool.lines}
                meta["lines_kept"] = excerpt.lines
                if cut:
                    meta["output_ref"] = self._store.keep(part.spool, owner)
                    result["truncated"] = True
                if excerpt.encoding:
                    meta["encoding"] = excerpt.encoding
                result[f"{name}_meta"] = meta
            if masks := excerpt.masks:
                result["redactions"] = result.get("redactions", 0) + masks
        hints = [_UNSEARCHED] if unsearched else []
        if streams := [name for name, part in zip(_STREAMS, parts, strict=True) if part.overwritten]:
            hints.append(_OVERWRITTEN.format(streams=" and ".join(streams)))
        return result | {"hint": " ".join(hints)} if hints else result

    async def grep(self, part: Part, wanted: GrepLines) -> Grep:
        """Finish the part's own search if it is for the same lines, or else search what the spool has kept."""
        same = part.wanted and (part.wanted.pattern, part.wanted.context) == (wanted.pattern, wanted.context)
        grep = part.grep if same and part.grep else Grep(part.spool, self._masker, wanted.compiled, wanted.context)
        await grep.finish()
        return grep

    def parse(self, stdout: Spool, rewrite: Rewrite, exit_code: int, limit: int, owner: str) -> tuple[Result, int]:
        """The fields for `format: "json"`, and how many characters they take."""
        if stdout.total > MAX_PARSED_BYTES or stdout.gap:
            return {"parse_error": "too_large"}, 0
        try:
            data = rewrite.parse(stdout.raw(0, stdout.total).decode(errors="backslashreplace"), exit_code)
            fitted = fit(data, limit, self._masker.parsed_output)
        except ParseError as error:
            return {"parse_error": str(error)}, 0
        except (ValueError, RecursionError):
            return {"parse_error": "invalid_json"}, 0
        if fitted is None:
            return {"parse_error": "parsed_too_large"}, 0
        data, meta = fitted
        fields: Result = {"parsed": data}
        if meta:
            fields |= {"truncated": True, "parsed_meta": meta | {"output_ref": self._store.keep(stdout, owner)}}
        text = compact(data)
        if masks := text.count(MASK_PREFIX):
            fields["redactions"] = masks
        return fields, len(text)
