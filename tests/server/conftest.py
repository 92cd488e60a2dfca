import contextlib

import pytest
from mcp import Client, StdioServerParameters

from tests.support import forking
from tests.support.server import environment


@pytest.fixture
def connect(workspace, home):
    """Makes the SDK's client, with a server of its own over stdio."""
    with contextlib.ExitStack() as stack:

        def connect(mode, settings=(), **options):
            env = environment(home, **dict(settings))
            program, *words = stack.enter_context(forking.server_command(workspace, env))
            server = StdioServerParameters(command=program, args=words, cwd=workspace, env=env)
            return Client(server, mode=mode, **options)

        yield connect
