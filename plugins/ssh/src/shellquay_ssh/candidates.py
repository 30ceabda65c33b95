"""Narrows thousands of registered hosts to the few that are worth an `ssh -G` run.

This skims ssh_config for every value that an option might have for a name. It may find too many, never too few, and
decides nothing: each candidate is then looked up properly.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

from asyncssh import SSHKey, SSHKnownHosts

from shellquay import Host, QuayError
from shellquay_ssh.hostkeys import default_files, entry_for, records_with_key
from shellquay_ssh.route import Server, addresses_of, names_and_addresses
from shellquay_ssh.settings import SshHost
from shellquay_ssh.sshconfig import ANSWER_CACHE_SEC, SshConfig, config_version

PARALLEL_LOOKUPS = 16
_LINE = re.compile(
    r"^[ \t]*\"?(host|match|hostname|canonicaldomains|port|hostkeyalias|(?:user|global)knownhostsfile)\"?[ \t=]+(.*)",
    re.IGNORECASE | re.MULTILINE,
)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\ |\S)+""")
_lock = threading.Lock()


class _Index:
    def __init__(self, files: Sequence[Path]) -> None:
        self._by_name: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_pattern: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self.addresses: dict[tuple[str, bool, bool], set[str]] = {}
        for file in files:
            try:
                self._add(os.fsdecode(file.read_bytes()))
            except OSError as error:
                raise QuayError("config_invalid", f"Can't read the SSH configuration: {error}") from error

    def _add(self, text: str) -> None:
        patterns = ["*"]
        for keyword, rest in _LINE.findall(text):
            keyword = keyword.lower()
            words = [re.sub(r"""["']|\\(?= )""", "", word) for word in _WORD.findall(re.sub(r"\s#.*", "", rest))]
            if keyword == "host":
                patterns = [word.lower() for word in words]
            elif keyword == "match":
                first = re.match(r"(original)?host[ =]+(\S+)", " ".join(words).lower())
                patterns = first[2].split(",") if first else ["*"]
            else:
                # In ssh's final pass, patterns see the new host name, which `values` allows for.
                for pattern in ["*"] if keyword == "canonicaldomains" else patterns:
                    table = self._by_pattern if "*" in pattern or "?" in pattern else self._by_name
                    table[pattern] += [(keyword, word) for word in words]

    def values(self, keyword: str, *names: str) -> set[str]:
        found: list[tuple[str, str]] = []
        for name in map(str.lower, names):
            found += self._by_name.get(name, [])
            found += [each for p, lines in self._by_pattern.items() if fnmatchcase(name, p) for each in lines]
        return {value for key, value in found if key == keyword}

    def hostnames(self, name: str, is_final: bool) -> set[str]:
        if is_final:
            return {name.lower()}
        names = {name, *(value.replace("%h", name).replace("%%", "%") for value in self.values("hostname", name))}
        names |= {f"{each}.{domain}" for each in names for domain in self.values("canonicaldomains", name)}
        return {each.lower() for each in names}


def at_address(hosts: Sequence[Host], servers: Sequence[Server]) -> list[Host]:
    """Return the hosts that may have the last server's address and port."""
    index, wanted = _index_for(servers[-1].options), names_and_addresses(servers)
    keys = [
        (host, (settings.hostname, bool(settings.ssh_alias), settings.proxy_jump not in (None, "", "none")))
        for host in hosts
        if (settings := host.settings.section(SshHost)).port in (None, servers[-1].port)
    ]

    def resolve(key: tuple[str, bool, bool]) -> set[str]:
        name, is_final, proxied = key
        return {each for hostname in index.hostnames(name, is_final) for each in resolve_name(hostname, proxied)}

    resolve_name = cache(addresses_of)
    with _lock, ThreadPoolExecutor(PARALLEL_LOOKUPS) as lookups:
        missing = list({key for _, key in keys if key not in index.addresses})
        index.addresses |= zip(missing, lookups.map(resolve, missing), strict=True)
    return [host for host, key in keys if index.addresses[key] & wanted]


def with_key(hosts: Sequence[Host], key: SSHKey, options: SshConfig, own_file: Path) -> Iterator[Host]:
    """Yield the hosts for which a known_hosts file may have this key. `options` are those of any host."""
    index, usual_files = _index_for(options), [str(file) for file in (*default_files(), own_file)]

    @cache
    def records(file: str) -> SSHKnownHosts | None:
        return records_with_key(Path(os.path.expanduser(file)), key)

    for host in hosts:
        settings = host.settings.section(SshHost)
        alias = settings.ssh_alias or settings.hostname
        hostnames = index.hostnames(settings.hostname, bool(settings.ssh_alias))
        names = {alias, *hostnames, *index.hostnames(alias, False)}
        key_aliases = {each.lower() for each in index.values("hostkeyalias", *names)}
        ports = {str(settings.port)} if settings.port else index.values("port", *names)
        entries = {entry_for(name, int(port)) for name in hostnames for port in ports if port.isdecimal()}
        entries |= hostnames | key_aliases
        files = index.values("userknownhostsfile", *names) | index.values("globalknownhostsfile", *names)
        files = {re.sub(r"^(%d|\$\{HOME\})", "~", file) for file in files}
        files = {name.join(re.split("%[hkn]", file)) for file in files for name in names | key_aliases}
        if (
            any("%" in file or "$" in file for file in files)
            or not all(port.isdecimal() for port in ports)
            or any(
                found.match(entry, "", None)[0]
                for found in filter(None, map(records, (*usual_files, *files)))
                for entry in entries
            )
        ):
            yield host


def _index_for(options: SshConfig) -> _Index:
    return _index(options.files, config_version(), time.monotonic() // ANSWER_CACHE_SEC)


@lru_cache(maxsize=1)
def _index(files: tuple[Path, ...], *_expiry: float) -> _Index:
    return _Index(files)
