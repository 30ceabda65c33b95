"""The upgraded connection of an exec."""

import pytest

from shellquay import QuayError
from shellquay_docker.endpoint import find_endpoint
from shellquay_docker.engine import Engine

pytestmark = pytest.mark.anyio


async def test_the_engine_s_refusal_to_start_an_exec_is_quoted(engine):
    client = Engine(find_endpoint())
    await client.version()
    with pytest.raises(QuayError, match=r"refused: .*No such exec"):
        async with client.request():
            await client.start_exec("absent", terminal=False)
    await client.close()
