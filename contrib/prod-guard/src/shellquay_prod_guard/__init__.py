"""Grades a kubectl or helm command as at least `privileged` if its context or namespace is a production one."""

from collections.abc import Iterator

from shellquay import Classifier, Command, Finding, Grade, Host, Script, Settings, SettingsModels, hookimpl

OPTIONS = ("-n", "--namespace", "--context", "--kube-context", "use-context")
VARIABLES = ("HELM_NAMESPACE", "HELM_KUBECONTEXT")


class GuardSettings(Settings):
    production_names: tuple[str, ...] = ("prod",)


class ProdGuard(Classifier):
    def classify(self, script: Script, host: Host) -> Iterator[Finding]:
        names = host.settings.section(GuardSettings).production_names
        for command in script.commands:
            for target, computed in targets(command) if command.program in ("kubectl", "helm") else ():
                if any(name.lower() in target.lower() for name in names):
                    yield Finding(Grade.PRIVILEGED, f"it targets production ({target})", command.text)
                elif computed:
                    yield Finding(Grade.PRIVILEGED, "its computed target may be production", command.text)


def targets(command: Command) -> Iterator[tuple[str, bool]]:
    """Yield each context and namespace in the command, and whether its value is computed at run time."""
    yield from ((command.env[name], "$" in command.env[name]) for name in VARIABLES if name in command.env)
    for index, arg in enumerate(command.args):
        option, _, value = arg.partition("=")
        if index and command.args[index - 1] in OPTIONS:
            yield arg, index in command.computed
        elif option in OPTIONS or arg.startswith("-n"):
            yield value or arg.removeprefix(option if option in OPTIONS else "-n"), index in command.computed


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(policy=GuardSettings)]


@hookimpl
def shellquay_classifiers() -> list[Classifier]:
    return [ProdGuard()]
