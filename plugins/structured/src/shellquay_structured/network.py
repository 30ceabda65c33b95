"""JSON output for ip and ss."""

import re

from shellquay import Rewrite
from shellquay_structured.invocation import Invocation, has_option, only_options, operands, without_options
from shellquay_structured.parsing import Row, json_document, lines, parse_with_jc, require

_IP_VALUE_OPTIONS = "-f -family -n -netns"
_IP_OPTIONS = "-4 -6 -0 -s -stats -statistics -d -details -br -brief -r -resolve -N -Numeric"
_IP_LAYOUT = "-j -json -p -pretty -c -color -o -oneline -h -human"
_IP_OBJECTS = ("address", "route", "neighbour", "neighbor", "link", "rule")
# Abbreviations are listed explicitly, because `ip link s` means `set`, not `show`.
_IP_VERBS = ("show", "sho", "sh", "list", "lst", "ls", "get")

_SS_VALUE_OPTIONS = "-f --family -A --query --socket -N --net"
_SS_OPTIONS = """
    -a --all -l --listening -n --numeric -r --resolve -p --processes -e --extended -o --options -4 --ipv4
    -6 --ipv6 -t --tcp -u --udp -w --raw -x --unix -O --oneline
"""


def ip(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_IP_VALUE_OPTIONS, clusters=False)
    words = operands(arguments)
    if variant == "busybox" or not only_options(arguments, f"{_IP_VALUE_OPTIONS} {_IP_OPTIONS} {_IP_LAYOUT}"):
        return None
    if not (words and words[0] and any(name.startswith(words[0]) for name in _IP_OBJECTS)):
        return None
    if len(words) > 1 and words[1] not in _IP_VERBS and not (words[1] == "s" and words[0][0] != "l"):
        return None
    return Rewrite(command.with_arguments("-j", *without_options(arguments, _IP_LAYOUT)), json_document)


def ss(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_SS_VALUE_OPTIONS)
    kept = without_options(arguments, "-H --no-header")
    if not only_options(kept, f"{_SS_VALUE_OPTIONS} {_SS_OPTIONS}"):
        return None
    return Rewrite(
        command.with_arguments(*kept) if has_option(arguments, "-H --no-header") else command.source, _parse_sockets
    )


def _parse_sockets(text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    require(re.match(r"(?:Netid +)?(?:State +)?Recv-Q +Send-Q +Local Address", header), "header_unrecognized")
    lacks_state = "State" not in header
    if lacks_state:
        # ss omits the State column when a filter selects one state, but jc requires it, so add a dummy column.
        at = header.index("Recv-Q")
        header, *rows = (f"{line[:at]}State {line[at:]}" for line in (header, *rows))
    sockets = parse_with_jc("ss", [header, *rows])
    require(len(sockets) == len(rows) and all(isinstance(each.get("send_q"), int) for each in sockets))
    for each in sockets if lacks_state else ():
        del each["state"]
    return sockets
