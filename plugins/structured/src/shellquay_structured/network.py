"""ip and ss."""

import re

from shellquay import Rewrite
from shellquay_structured.invocation import Invocation, has, only, operands, without
from shellquay_structured.reading import Row, json_document, lines, require, with_jc

_IP_VALUED = "-f -family -n -netns"
_IP_OPTIONS = "-4 -6 -0 -s -stats -statistics -d -details -br -brief -r -resolve -N -Numeric"
_IP_LAYOUT = "-j -json -p -pretty -c -color -o -oneline -h -human"
_IP_OBJECTS = ("address", "route", "neighbour", "neighbor", "link", "rule")
# Spelled out, because `ip link s` is `set`.
_IP_VERBS = ("show", "sho", "sh", "list", "lst", "ls", "get")

_SS_VALUED = "-f --family -A --query --socket -N --net"
_SS_OPTIONS = """
    -a --all -l --listening -n --numeric -r --resolve -p --processes -e --extended -o --options -4 --ipv4
    -6 --ipv6 -t --tcp -u --udp -w --raw -x --unix -O --oneline
"""


def ip(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_IP_VALUED, clusters=False)
    words = operands(arguments)
    if variant == "busybox" or not only(arguments, f"{_IP_VALUED} {_IP_OPTIONS} {_IP_LAYOUT}"):
        return None
    if not (words and words[0] and any(name.startswith(words[0]) for name in _IP_OBJECTS)):
        return None
    if len(words) > 1 and words[1] not in _IP_VERBS and not (words[1] == "s" and words[0][0] != "l"):
        return None
    return Rewrite(command.with_arguments("-j", *without(arguments, _IP_LAYOUT)), json_document)


def ss(command: Invocation, variant: str) -> Rewrite | None:
    arguments = command.arguments(_SS_VALUED)
    kept = without(arguments, "-H --no-header")
    if not only(kept, f"{_SS_VALUED} {_SS_OPTIONS}"):
        return None
    return Rewrite(command.with_arguments(*kept) if has(arguments, "-H --no-header") else command.source, _sockets)


def _sockets(text: str, exit_code: int) -> list[Row]:
    header, *rows = lines(text)
    require(re.match(r"(?:Netid +)?(?:State +)?Recv-Q +Send-Q +Local Address", header), "header_unrecognized")
    stateless = "State" not in header
    if stateless:
        # ss leaves the column out when a filter names one state, and jc can't do without it.
        at = header.index("Recv-Q")
        header, *rows = (f"{line[:at]}State {line[at:]}" for line in (header, *rows))
    sockets = with_jc("ss", [header, *rows])
    require(len(sockets) == len(rows) and all(isinstance(each.get("send_q"), int) for each in sockets))
    for each in sockets if stateless else ():
        del each["state"]
    return sockets
