"""Separates a program's options from its operands."""

from collections.abc import Collection, Sequence

from shellquay_classify.syntax.words import part_of


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Options:
    """Arguments as getopt reads them: clusters of letters, attached values and abbreviated long names."""

    __slots__ = ("clusters", "end", "flags", "operands", "uncertain")

    def __init__(
        self,
        args: Sequence[str],
        valued: Collection[str] = (),
        switches: Collection[str] = (),
        *,
        optional: Collection[str] = (),
        stop: bool = False,
    ) -> None:
        """`valued` options take a value, `switches` don't, and `optional` ones take only an attached value.

        With `stop`, an operand ends the options.
        """
        self.flags: dict[str, list[str]] = {}
        """Each option, with its values."""
        self.clusters: list[str] = []
        """Clusters as written, because some programs have long options with one dash."""
        self.operands: list[str] = []
        self.uncertain: set[int] = set()
        """Indexes of the operands that follow an unknown option or `--`, and so may not be subcommands."""
        attached = [*valued, *optional] if optional else valued
        at, after_option = 0, False
        while at < len(args):
            arg = args[at]
            if arg[:1] != "-" or arg == "-":
                if stop:
                    break
                if after_option:
                    self.uncertain.add(len(self.operands))
                self.operands.append(arg)
                at, after_option = at + 1, False
                continue
            at += 1
            if arg == "--":
                self.uncertain.add(len(self.operands))  # `git stash -- list` names a file
                break
            name, value = self._long(arg, valued, switches) if arg[1] == "-" else self._short(arg, attached, switches)
            values = self.flags.setdefault(name, [])
            after_option = value is None and name not in valued and name not in switches
            if value is not None:
                values.append(part_of(arg, value))
            elif name in valued and at < len(args):
                values.append(args[at])
                at += 1
        self.end = at
        """Where the options ended."""
        self.operands += args[at:]

    def _long(self, arg: str, valued: Collection[str], switches: Collection[str]) -> tuple[str, str | None]:
        name, equals, value = arg.partition("=")
        if name not in valued and name not in switches:
            # If the longer name continues with a dash, it is probably a different option: --force-with-lease.
            longer = [each for each in valued if each.startswith(name) and each[len(name)] != "-"]
            if len(longer) == 1 and not any(each.startswith(name) for each in switches):
                name = longer[0]
        return name, value if equals else None

    def _short(self, arg: str, valued: Collection[str], switches: Collection[str]) -> tuple[str, str | None]:
        name, equals, value = arg.partition("=")
        if len(name) == 2 or name in valued or name in switches:
            return name, value if equals else None
        self.clusters.append(name)
        for at in range(1, len(arg) - 1):
            letter = "-" + arg[at]
            if letter in valued or arg[at + 1] == "=":
                return letter, arg[at + 1 :].removeprefix("=")
            self.flags.setdefault(letter, [])
        return "-" + arg[-1], None

    def values(self, wanted: Collection[str]) -> list[str]:
        return [value for name, values in self.flags.items() if name in wanted for value in values]

    def has(self, wanted: Collection[str]) -> bool:
        """Whether one of these options is certainly given."""
        return any(name in wanted for name in self.flags) or any(name in wanted for name in self.clusters)

    def may_have(self, wanted: Collection[str]) -> bool:
        """Like `has`, but also for abbreviations."""
        return self.has(wanted) or any(
            name.startswith(given) for given in self.flags if given[1:2] == "-" != given[2:] for name in wanted
        )
