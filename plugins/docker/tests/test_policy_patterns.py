import pytest

from shellquay import Principal

pytestmark = pytest.mark.anyio


async def test_a_pattern_finds_a_container_by_its_name_however_it_is_reached(quay, engine, box):
    runtime = quay.runtime()
    try:
        unregistered = await runtime.hosts.resolve(Principal(), f"docker:{box}")
        record = await (await unregistered.transport.engine()).inspect(box)
        quay.policy_file.parent.mkdir()
        quay.policy_file.write_text(f'[hosts."{record["Name"].lstrip("/")}"]\ndeny = ["id"]')
        assert (await runtime.hosts.resolve(Principal(), f"docker:{record['Id']}")).settings.deny == ["id"]
        (quay.home / "config.toml").write_text(
            f'[hosts.other]\ntransport = "docker"\ncontainer = "{record["Id"][:12]}"'
        )
        assert (await runtime.hosts.resolve(Principal(), "other")).settings.deny == ["id"]
    finally:
        await runtime.close()
