"""The tool handlers for one terminal. Each public method implements the tool `shell_<method name>`."""

from collections import defaultdict

from shellquay import MASK_PREFIX, Arguments, Call, Pattern, QuayError, Result, mark_masked
from shellquay_terminal.agent_input import AgentInput, Input
from shellquay_terminal.keys import key_name
from shellquay_terminal.password_entry import ASKS_FOR_SECRET
from shellquay_terminal.reader import LogReader
from shellquay_terminal.terminal import Terminal
from shellquay_terminal.tools import MAX_WAIT_SEC, KeyArguments, OutputArguments, SendArguments, WaitArguments

MAX_PAGE_BYTES = 256 * 1024
_LONGEST_CHARACTER = 4


class ToolHandlers:
    def __init__(self, terminal: Terminal, agent_input: AgentInput) -> None:
        self.terminal = terminal
        self.password_hint = ""
        """What to tell an agent whose program seems to ask for a password."""
        self._agent_input = agent_input
        self._readers: dict[str, LogReader] = defaultdict(lambda: LogReader(terminal))
        self._page_bytes = min(terminal.host.settings.max_output_chars, MAX_PAGE_BYTES)

    async def status(self, call: Call, arguments: Arguments) -> Result:
        terminal = self.terminal
        return {
            "running": terminal.running,
            "exit_code": terminal.exit_code,
            "rows": terminal.rows,
            "cols": terminal.cols,
            "epoch": mark_masked(terminal.log.epoch),
            "offset": terminal.log.commit(),
            **({"human_active": True} if terminal.taken_over else {}),
            **(
                {"hint": f"The connection to the host was lost ({terminal.connection_error.code})."}
                if terminal.connection_error
                else {}
            ),
        }

    async def screen(self, call: Call, arguments: Arguments) -> Result:
        self._readers[call.principal.id].mark_all_read()
        cursor = self.terminal.emulator.cursor()
        lines = mark_masked(self.terminal.screen())
        return {"lines": lines, "cursor": {"row": cursor.row, "col": cursor.col}} | self._hint()

    async def output(self, call: Call, arguments: OutputArguments) -> Result:
        limit = min(max(arguments.max_bytes or self._page_bytes, _LONGEST_CHARACTER), MAX_PAGE_BYTES)
        return _marked(self._readers[call.principal.id].page(arguments.epoch, arguments.offset, limit)) | self._hint()

    async def wait(self, call: Call, arguments: WaitArguments) -> Result:
        pattern = Pattern(arguments.pattern) if arguments.pattern else None
        wait_sec = min(arguments.wait_sec, MAX_WAIT_SEC)
        reader = self._readers[call.principal.id]
        page = await reader.wait(pattern, arguments.epoch, arguments.offset, wait_sec, self._page_bytes)
        return _marked(page) | self._hint()

    async def send(self, call: Call, arguments: SendArguments) -> Result:
        if MASK_PREFIX in arguments.text:
            message = "The text contains a redaction mask instead of the real secret. Nothing was typed."
            raise QuayError("redacted_text_refused", message)
        return await self._type(call, arguments.operation_id, Input(arguments.text, arguments.enter))

    async def key(self, call: Call, arguments: KeyArguments) -> Result:
        return await self._type(call, arguments.operation_id, Input(key=key_name(arguments.key)))

    async def _type(self, call: Call, operation_id: str, given: Input) -> Result:
        return await self._agent_input.type(call, operation_id, given, self._readers[call.principal.id].mark_input)

    def _hint(self) -> Result:
        asks = self.password_hint and self.terminal.running and ASKS_FOR_SECRET.search(self.terminal.log.last_line())
        return {"hint": self.password_hint} if asks and not self.terminal.taken_over else {}


def _marked(page: Result) -> Result:
    """The log is masked as it is read, with more context than dispatch would have."""
    return {name: mark_masked(value) for name, value in page.items()}
