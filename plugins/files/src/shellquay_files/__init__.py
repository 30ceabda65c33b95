"""The `read_file`, `edit_file` and `write_file` tools, which work on any host with a POSIX shell."""

from functools import cache
from typing import TYPE_CHECKING, Any

from shellquay import Call, Principal, Result, Runtime, Tool, hookimpl
from shellquay_files.arguments import EditArguments, ReadArguments, WriteArguments

if TYPE_CHECKING:
    from shellquay_files.tools import FileTools


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    @cache
    def tools() -> "FileTools":
        from shellquay_files.tools import FileTools

        return FileTools(runtime)

    async def read(call: Call, arguments: ReadArguments) -> Result:
        return await tools().read(call, arguments)

    async def edit(call: Call, arguments: EditArguments) -> Result:
        return await tools().edit(call, arguments)

    async def write(call: Call, arguments: WriteArguments) -> Result:
        return await tools().write(call, arguments)

    edits = "Replace old, which must occur once, with new in a text file. Masks from read_file keep their secrets."
    writes = "Write a whole text file, and make its folders."
    return [
        Tool("read_file", "Read a text file, in pages.", ReadArguments, read, read_only=True, asks=True),
        Tool("edit_file", edits, EditArguments, edit, asks=True, offered_to=_can_write),
        Tool("write_file", writes, WriteArguments, write, asks=True, offered_to=_can_write),
    ]


def _can_write(principal: Principal) -> bool:
    return not principal.read_only
