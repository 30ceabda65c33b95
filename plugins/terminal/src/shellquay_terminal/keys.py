"""Key names, and the bytes that xterm sends for each key."""

from string import ascii_lowercase

from shellquay import QuayError, shorten
from shellquay_terminal.emulator import Emulator, Mode

_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_KEYS = {
    "enter": "\r",
    "tab": "\t",
    "shift-tab": "\x1b[Z",
    "escape": "\x1b",
    "space": " ",
    "backspace": "\x7f",
    "insert": "\x1b[2~",
    "delete": "\x1b[3~",
    "page-up": "\x1b[5~",
    "page-down": "\x1b[6~",
    "ctrl-space": "\0",
    **{f"ctrl-{char}": chr(ord(char) & 0x1F) for char in ascii_lowercase + "[\\]^_"},
    **{f"ctrl-{name}": f"\x1b[1;5{final}" for name, final in _CURSOR_KEYS.items()},
    **{f"alt-{char}": f"\x1b{char}" for char in ascii_lowercase + "."},
    **{f"f{number}": f"\x1bO{final}" for number, final in enumerate("PQRS", 1)},
    **{f"f{number}": f"\x1b[{code}~" for number, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)},
}
_ALIASES = {"esc": "escape", "return": "enter", "pageup": "page-up", "pagedown": "page-down"}
NAMES = (
    "enter, tab, shift-tab, escape, space, backspace, delete, insert, up, down, left, right, home, end, "
    "page-up, page-down, f1 to f12, ctrl-a to ctrl-z, alt-a to alt-z"
)


def key_name(given: str) -> str:
    name = given.lower().replace("+", "-")
    name = _ALIASES.get(name, name)
    if name not in _KEYS and name not in _CURSOR_KEYS:
        raise QuayError("invalid_arguments", f"key: there is no {shorten(given, 30)!r}. Valid keys: {NAMES}.")
    return name


def key_bytes(name: str, emulator: Emulator) -> bytes:
    if name in _CURSOR_KEYS:
        return f"\x1b{'O' if emulator.mode(Mode.APPLICATION_CURSOR) else '['}{_CURSOR_KEYS[name]}".encode()
    return _KEYS[name].encode()


def paste_bytes(text: str, emulator: Emulator) -> bytes:
    # Remove escapes: one could end the bracketed paste early, and the rest would be read as keystrokes.
    data = text.replace("\x1b", "").replace("\r\n", "\r").replace("\n", "\r").encode()
    return b"\x1b[200~%b\x1b[201~" % data if emulator.mode(Mode.BRACKETED_PASTE) else data
