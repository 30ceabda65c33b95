"""Files that only sudo can read, with the machine's real sudo."""

import json
import os
import random

import pytest

from shellquay import MASK_PREFIX
from support.sudo import USER, sudo_machine

pytestmark = pytest.mark.anyio


async def test_a_file_that_only_root_can_read(quay):
    with sudo_machine() as machine:
        quay.configure("classify", "redact", machine, approval_mode="auto", hosts={"box": machine.host()})
        private = machine.folder / "private"
        private.mkdir(mode=0o700)
        os.mkfifo(private / "fifo")
        # Under the second rule only the command itself may run, as when sudo wants a password.
        cases = [
            ("NOPASSWD: ALL", "c.conf", "sudo cut -d= -f2 {}"),
            ("ALL, NOPASSWD: /usr/bin/cut", ".env", "sudo cut -d= -f2 {}"),
            ("ALL, NOPASSWD: /usr/bin/grep, /bin/grep", "x.conf", "sudo grep -i password {} | cut -d= -f2"),
        ]
        # A readable file of the same name says nothing about root's.
        (machine.folder / ".env").write_text("PORT=80\n")
        async with quay.client() as client:
            for rule, name, shows in cases:
                machine.reset(f"{USER} ALL=(ALL) {rule}")
                (private / name).write_text(f"DB_PASSWORD={(secret := random.Random(name).randbytes(9).hex())}\n")
                command = f"false && sudo cat {private}/fifo; {shows.format(private / name)}"
                result = await client.call("exec", host="box", command=command, cwd=str(machine.folder))
                assert secret not in json.dumps(result)
                assert result["stdout"].startswith(MASK_PREFIX)
                assert machine.failures == 0
