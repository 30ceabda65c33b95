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
        cases = [("NOPASSWD: ALL", "c.conf"), ("ALL, NOPASSWD: /usr/bin/cut", ".env")]
        async with quay.client() as client:
            for rule, name in cases:
                machine.reset(f"{USER} ALL=(ALL) {rule}")
                (private / name).write_text(f"DB_PASSWORD={(secret := random.Random(name).randbytes(9).hex())}\n")
                command = f"false && sudo cat {private}/fifo; sudo cut -d= -f2 {private}/{name}"
                result = await client.call("exec", host="box", command=command)
                assert secret not in json.dumps(result)
                assert result["stdout"].startswith(MASK_PREFIX)
                assert machine.failures == 0
