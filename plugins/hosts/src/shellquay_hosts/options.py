"""The command line of `host add`. Each transport parses it separately, so two can have options of the same name."""

from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Mapping, Sequence
from typing import NoReturn, get_args

from shellquay import ApprovalMode
from shellquay.transports.registration import RegistrableTransport
from shellquay_hosts.operator import UsageError

SUMMARY = "register a host, asking for what is not given"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def named_transport(words: Sequence[str], transports: Mapping[str, RegistrableTransport]) -> str | None:
    """Return the value of `--transport`. With `--help`, print every transport's options and exit."""
    parser = _common_parser()
    parser.epilog = "\n".join(map(_help_of, transports.values()))
    name: str | None = parser.parse_known_args(words)[0].transport
    return name


def parse(words: Sequence[str], transports: Mapping[str, RegistrableTransport]) -> dict[str, Namespace]:
    """Return the options as each transport that accepts them all reads them. Raise `UsageError` if none does."""
    accepted, problems = {}, []
    for name, transport in transports.items():
        parser = _common_parser()
        transport.add_options(parser)
        try:
            # Before Python 3.13, `parse_args` doesn't find an optional positional after an option.
            accepted[name] = parser.parse_intermixed_args(words)
        except UsageError as error:
            problems.append(f"For the {name} transport: {str(error).rstrip('.')}.")
    if not accepted:
        raise UsageError(" ".join(["No transport accepts these options."] * (len(problems) > 1) + problems))
    return accepted


def _common_parser() -> ArgumentParser:
    parser = _Parser(
        prog="shellquay host add",
        usage="%(prog)s [NAME] [options] [one transport's options]",
        description=SUMMARY,
        allow_abbrev=False,
        formatter_class=RawDescriptionHelpFormatter,
        conflict_handler="resolve",  # A transport may define its own --user.
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="what agents will call it")
    parser.add_argument("--transport", help="how to reach it, if the other options don't decide that")
    parser.add_argument("--user", help="the user to run commands as")
    parser.add_argument("--label", help="a description that agents see")
    parser.add_argument("--approval-mode", choices=get_args(ApprovalMode), metavar="MODE", help="its approval mode")
    parser.add_argument("--force", action="store_true", help="replace the host of that name, keeping its policy")
    parser.add_argument("--yes", action="store_true", help="confirm without being asked")
    return parser


def _help_of(transport: RegistrableTransport) -> str:
    parser = ArgumentParser(usage=SUPPRESS, description=f"With the {transport.name} transport:", add_help=False)
    transport.add_options(parser)
    return parser.format_help()
