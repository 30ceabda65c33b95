"""Commands, sessions and transfers in a busybox container, with the `docker` command for scale."""

import os

from support.dockerd import docker_engine, docker_missing
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

MB = 2**20
BIG_MB = 1024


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


def transfers(server, engine, name, path, what, note):
    def row(label, action):
        samples = timed(lambda _: action())
        report(label, samples, note(samples[0]))

    there = {"host": "box", "remote_path": f"/tmp/{path.name}"}
    row(f"docker: upload {what}", lambda: checked(server, "upload", local_path=str(path), **there))
    row("  docker cp", lambda: engine.docker("cp", path, f"{name}:/tmp/{path.name}.cp"))
    row(f"docker: download {what}", lambda: checked(server, "download", local_path=f"{path}.back", **there))
    row("  docker cp", lambda: engine.docker("cp", f"{name}:/tmp/{path.name}", f"{path}.cp"))
    if path.is_dir():
        row(
            "docker: upload over the same",
            lambda: checked(server, "upload", local_path=str(path), overwrite=True, **there),
        )


def main():
    if reason := docker_missing():
        print(f"docker: skipped, because {reason}")
        return
    with docker_engine() as engine:
        name = engine.start_container()
        box = {"transport": "docker", "container": name, "engine": engine.url, "approval_mode": "auto"}
        with scratch_home(hosts={"box": box}) as (home, environment), StdioServer(env=environment) as server:
            commands(server, engine, name)
            for size in (1, BIG_MB // 10, BIG_MB):
                with open(path := home / f"file{size}", "wb") as file:
                    file.writelines([os.urandom(MB)] * size)
                transfers(
                    server,
                    engine,
                    name,
                    path,
                    f"{size} MB",
                    lambda seconds, size=size: f"{size / seconds:.0f} MB/s, server peak {server.memory_mb():.0f} MB",
                )
            for count in (1000, 10_000):
                for n in range(count):
                    (folder := home / f"tree{count}" / str(n // 20)).mkdir(parents=True, exist_ok=True)
                    (folder / f"{n}.txt").write_bytes(os.urandom(n % 4096))
                tree = home / f"tree{count}"
                transfers(
                    server,
                    engine,
                    name,
                    tree,
                    f"{count} files",
                    lambda seconds, count=count: f"{count / seconds:.0f} files/s",
                )


if __name__ == "__main__":
    main()
