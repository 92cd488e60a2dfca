"""Run a command against the HTTP server, through a relay that adds the bearer token: `{}` stands for the URL.

The conformance suite cannot send a token, and the server cannot do without one.
"""

import asyncio
import contextlib
import os
import re
import sys


async def main(command):
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-m", "rlm_mcp", "serve", "--http", "--port", "0",
        env={**os.environ, "RLM_HTTP_KEYS": "token"}, stderr=asyncio.subprocess.PIPE,
    )  # fmt: skip
    port = int(re.search(rb":(\d+)/mcp", await server.stderr.readline())[1])

    async def copy(reader, writer, added=b""):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data.replace(b" HTTP/1.1\r\n", b" HTTP/1.1\r\n" + added))

    async def relay(reader, writer):
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            copy(reader, their_writer, b"Authorization: Bearer token\r\n"), copy(their_reader, writer)
        )

    listener = await asyncio.start_server(relay, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp"
    try:
        return await (
            await asyncio.create_subprocess_exec(*(word.replace("{}", url) for word in command))
        ).wait()
    finally:
        server.terminate()
        await server.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
