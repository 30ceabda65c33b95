"""Commands, sessions and transfers in a busybox container, with the `docker` command for comparison."""

import os
import shutil

from support.dockerd import docker_engine, docker_missing
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed


def checked(server, tool, /, **arguments):
    result = server.call(tool, **arguments)
    assert "error" not in result, result
    return result


def commands(server, engine, name):
    sessions = []
    opening = timed(lambda _: sessions.append(checked(server, "session_create", host="box")["session_id"]), 16)
    report("docker: first session", opening[:1])
    report("docker: further session", opening[1:])
    run = timed(lambda n: checked(server, "session_exec", session_id=sessions[0], command=f"echo {n}"), 1000)
    report("docker: trivial command in a session", run)
    report("docker: one-shot exec", timed(lambda n: checked(server, "exec", host="box", command=f"echo {n}"), 15))
    report("  docker exec", timed(lambda n: engine.docker("exec", name, "sh", "-c", f"echo {n}"), 15))


def transfers(server, engine, name, folder, what, amount, unit):
    """Time transfers of `folder/sent`. The copies are then deleted, so that later rows don't wait for the disk."""

    def row(label, action):
        samples = timed(lambda _: action())
        report(label, samples, f"{amount / samples[0]:.0f} {unit}/s, server peak {server.memory_mb():.0f} MB")

    def transfer(tool, local, **options):
        return lambda: checked(
            server, tool, host="box", local_path=str(folder / local), remote_path="/tmp/sent", **options
        )

    row(f"docker: upload {what}", transfer("upload", "sent"))
    row("  docker cp", lambda: engine.docker("cp", folder / "sent", f"{name}:/tmp/copied"))
    if unit == "files":
        row(f"docker: upload {what} over the same", transfer("upload", "sent", overwrite=True))
    engine.docker("exec", name, "rm", "-r", "/tmp/copied")
    shutil.rmtree(folder)
    folder.mkdir()
    row(f"docker: download {what}", transfer("download", "back"))
    row("  docker cp", lambda: engine.docker("cp", f"{name}:/tmp/sent", folder / "copied"))
    engine.docker("exec", name, "rm", "-r", "/tmp/sent")
    shutil.rmtree(folder)


def main():
    if reason := docker_missing():
        print(f"docker: skipped, because {reason}")
        return
    with docker_engine() as engine:
        name = engine.start_container()
        box = {"transport": "docker", "container": name, "engine": engine.url, "approval_mode": "auto"}
        with scratch_home(hosts={"box": box}) as (home, environment), StdioServer(env=environment) as server:
            commands(server, engine, name)
            folder = home / "transfers"
            for count in (1000, 10_000):
                for n in range(count):
                    (inner := folder / "sent" / str(n // 20)).mkdir(parents=True, exist_ok=True)
                    (inner / f"{n}.txt").write_bytes(os.urandom(n % 4096))
                transfers(server, engine, name, folder, f"{count} files", count, "files")
            for size in (1, 100, 1024):
                folder.mkdir()
                with open(folder / "sent", "wb") as file:
                    file.writelines([os.urandom(2**20)] * size)
                transfers(server, engine, name, folder, f"{size} MB", size, "MB")


if __name__ == "__main__":
    main()
