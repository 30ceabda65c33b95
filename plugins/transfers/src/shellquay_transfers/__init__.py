"""The `upload` and `download` tools, which work with any transport that implements `FileTransport`."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from shellquay import Arguments, Call, Result, Runtime, Tool, hookimpl
from shellquay.transports.files import FileTransport


def _reject_nul(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path can't contain a NUL character")
    return path


_Path = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_reject_nul)]


class TransferArguments(Arguments):
    host: str
    local_path: _Path
    remote_path: _Path
    overwrite: bool = Field(default=False, description="Replace a file, or merge into a folder")


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    if not any(isinstance(each, FileTransport) for each in runtime.hosts.transports.values()):
        return []

    async def transfer(call: Call, arguments: TransferArguments) -> Result:
        from shellquay_transfers.transfer import Transfer

        job = Transfer(runtime, call, arguments.local_path, arguments.remote_path, arguments.overwrite)
        return await job.run(arguments.host)

    descriptions = {
        "upload": "Copy a file or folder of any size from this machine to a remote host or container.",
        "download": "Copy a file or folder of any size from a remote host or container to this machine.",
    }
    return [
        Tool(name, text, TransferArguments, transfer, asks=True, offered_to=lambda principal: not principal.remote)
        for name, text in descriptions.items()
    ]
