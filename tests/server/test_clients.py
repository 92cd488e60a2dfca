"""The SDK's own client, in both eras of the protocol, over stdio and HTTP."""

import asyncio
import contextlib
import json
import re
import sys
import time
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
import mcp_types as types
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import forking
from tests.support.server import FORKED, Server, environment

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
OTHER_LOOPBACK = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"
both_eras = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.structured_content is None
    return result.content[0].text


@both_eras
def test_state_persists_and_progress_is_reported(connect, mode, with_model, provider):
    provider.script = lambda asked: time.sleep(0.3) or asked.data
    reports = []

    async def note(progress, total, message):
        reports.append((progress, total, message))

    async def main():
        async with connect(mode, {**with_model, "concurrency": 2}) as client:
            await text_of(client, "rlm_exec", code="items = list('abcdef')")
            return await client.call_tool(
                "llm_batch", {"query": "echo", "variable": "items"}, progress_callback=note
            )

    assert "6 of 6" in asyncio.run(main()).content[0].text
    assert any(total == 6 and re.search(r"\d of 6 .*\d s", message) for _, total, message in reports)
    assert [report[0] for report in reports] == sorted({report[0] for report in reports})


@both_eras
def test_the_hosts_roots_are_taken(connect, mode, tmp_path):
    (tmp_path / "my project").mkdir()
    (tmp_path / "my project/a.txt").write_text("offered")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=(tmp_path / "my project").as_uri())])

    async def main():
        async with connect(mode, list_roots_callback=roots) as client:
            return await text_of(client, "rlm_exec", code="open('a.txt').read()")

    assert "'offered'" in asyncio.run(main())


@both_eras
def test_the_user_is_asked_about_a_path_outside_the_roots(connect, mode, tmp_path):
    for name in ("yes.txt", "no.txt"):
        (tmp_path / name).write_text(f"text of {name}")
    questions = []

    async def user(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept" if "yes.txt" in params.message else "decline")

    async def main():
        async with connect(mode, elicitation_callback=user) as client:
            loads = [
                await text_of(client, "rlm_load", path=str(tmp_path / name))
                for name in ("yes.txt", "no.txt", "yes.txt")
            ]
            write = await text_of(
                client, "rlm_write", variable="context", path=str(tmp_path / "yes.txt"), overwrite=True
            )
            return *loads, write

    allowed, declined, again, write = asyncio.run(main())
    assert "text of yes.txt" in allowed and "text of yes.txt" in again and len(questions) == 2
    assert "rlm-mcp config allow" in declined and "| error |" in write
    assert (tmp_path / "yes.txt").read_text() == "text of yes.txt"


@both_eras
def test_the_host_can_be_the_sub_model(connect, mode):
    samples = []

    async def sample(context, params):
        samples.append(params)
        text = params.messages[-1].content.text.split("\n")[1].upper()
        return types.CreateMessageResult(
            role="assistant", content=types.TextContent(text=text), model="theirs"
        )

    async def main():
        async with connect(mode, {"model": "host/sampling"}, sampling_callback=sample) as client:
            reply = await text_of(
                client, "rlm_exec", code="r = llm_batch('shout', [f'a{n}' for n in range(200)])"
            )
            while "| running |" in reply:
                reply = await text_of(client, "rlm_session", action="wait")
            again = await text_of(
                client, "rlm_exec", code="llm_batch('shout', ['a7']), r == [f'A{n}' for n in range(200)]"
            )
            return again, await text_of(
                client, "llm_batch", query="other", items=[str(n) for n in range(101)]
            )

    again, refused = asyncio.run(main())
    assert "(['A7'], True)" in again and len(samples) == 200 and "shout" in samples[0].system_prompt
    assert "| error |" in refused and "100 calls" in refused and "300 calls" in refused


def test_sampling_without_a_host_that_offers_it_says_so(rlm):
    rlm.configure(model="host/sampling")
    reply = rlm.call("llm_query", query="hello")
    assert reply.is_error and "sampling" in reply


def test_a_hosts_passing_failure_is_tried_again_and_a_small_model_is_asked_for(connect):
    samples = []

    async def sample(context, params):
        samples.append(params)
        if len(samples) == 1:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="Rate limited. Try again in 1ms")
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="pong"), model="m")

    async def main():
        async with connect("legacy", {"model": "host/sampling"}, sampling_callback=sample) as client:
            return await text_of(client, "llm_query", query="ping")

    assert "pong" in asyncio.run(main()) and len(samples) == 2
    assert samples[0].model_preferences.hints


@pytest.fixture
def serve_http(workspace, home):
    with contextlib.ExitStack() as stack:

        def serve(*flags, **settings):
            words = ["serve", "--http", "--port", "0", *flags]
            process = forking.start(words, workspace, environment(home, **settings), ["stderr"])
            stack.enter_context(process.stderr)
            stack.callback(process.wait, 60)
            stack.callback(process.terminate)
            return re.search(r"http://\S+", process.stderr.readline().decode())[0]

        yield serve


@both_eras
def test_each_http_token_has_its_own_sessions_and_cache(serve_http, mode, with_model, provider):
    url = serve_http(http_keys="first-token,second-token", **with_model)

    async def as_holder_of(token, code):
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            reply = await text_of(
                client, "rlm_exec", code=f"print(llm_query('same')); {code}", session="team"
            )
            return reply + await text_of(client, "rlm_session", action="list")

    asyncio.run(as_holder_of("first-token", "mine = 41"))
    assert "\n42\n" in asyncio.run(as_holder_of("first-token", "mine + 1")) and len(provider.requests) == 1
    other = asyncio.run(as_holder_of("second-token", "mine"))
    assert "NameError" in other and other.count("team: ") == 1 and len(provider.requests) == 2


@contextlib.asynccontextmanager
async def http_client(url, mode, keeps_cookies=True):
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    cookies = None if keeps_cookies else no_cookies
    async with (
        httpx2.AsyncClient(headers={"Authorization": "Bearer token"}, cookies=cookies, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def test_clients_on_one_token_never_share_a_default_session(serve_http, home):
    url = serve_http(http_keys="token")

    async def rows_of_two(mode, keeps_cookies):
        async with (
            http_client(url, mode, keeps_cookies) as first,
            http_client(url, mode, keeps_cookies) as second,
        ):
            await text_of(first, "rlm_exec", code="rows = 1")
            await text_of(second, "rlm_exec", code="rows = 2")
            return [(await text_of(client, "rlm_exec", code="rows"))[:2] for client in (first, second)]

    async def with_nothing_to_be_known_by():
        async with http_client(url, "2026-07-28", keeps_cookies=False) as client:
            reply = await text_of(client, "rlm_exec", code="rows = 1")
            name = re.search(r"session='(.+?)'", reply)[1]
            await text_of(client, "rlm_exec", code="rows = 2")
            return await text_of(client, "rlm_exec", code="rows", session=name)

    assert asyncio.run(rows_of_two("legacy", keeps_cookies=False)) == ["1\n", "2\n"]
    assert asyncio.run(rows_of_two("2026-07-28", keeps_cookies=True)) == ["1\n", "2\n"]
    assert asyncio.run(with_nothing_to_be_known_by()).startswith("1\n")
    stored = [json.loads(path.read_text()) for path in home.glob("sessions/*/session.json")]
    assert [about["named"] for about in stored] == [False] * 6


@pytest.mark.parametrize(
    "flags", [(), ("--host", OTHER_LOOPBACK, "--allow-host", "rlm.example")], ids=["default", "named"]
)
def test_http_needs_the_token_and_a_known_host_and_origin(serve_http, home, flags):
    url = serve_http(*flags)
    assert url.startswith("http://127.0.0.") and (home / "http-token").stat().st_mode & 0o077 == 0
    good = {
        "Authorization": f"Bearer {(home / 'http-token').read_text()}",
        "Accept": "application/json, text/event-stream",
    }
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}

    def status(**headers):
        body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        return httpx2.post(url, json=body, headers={**good, **headers}, timeout=60).status_code

    assert status() == 200
    assert status(Authorization="") == status(Authorization="Bearer wrong") == 401
    assert (status(Host="other.example"), status(Origin="https://other.example")) == (421, 403)
    assert status(Host="rlm.example") == (200 if flags else 421)


def test_the_oldest_revision_is_served(workspace, home):
    server = Server(workspace, environment(home), FORKED, revision="2024-11-05")
    try:
        assert server.introduction["protocolVersion"] == "2024-11-05" and server.value("6 * 7") == 42
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (["--allow-host", "rlm.example"], {"fallback_model": "host/claude"}),
        ([], {"http_keys": "first,second", "model": "openai/fast", "strong_model": "host/codex/gpt"}),
    ],
)
def test_a_server_that_others_can_reach_does_not_start_on_a_persons_plan(cli, flags, settings):
    done = cli("serve", "--http", "--port", "0", *flags, **settings)
    assert done.returncode == 1 and "one person's plan" in done.stderr


def test_a_persons_plan_cannot_be_shared_by_a_later_change_of_settings(serve_http, home):
    home.mkdir()
    (home / "config.toml").write_text('http_keys = "token"')
    url = serve_http(model="host/claude")

    async def run():
        async with http_client(url, "legacy") as client:
            return await client.call_tool("rlm_exec", {"code": "1"})

    assert not asyncio.run(run()).is_error
    (home / "config.toml").write_text('http_keys = "token,another"')
    assert "one person's plan" in asyncio.run(run()).content[0].text
    assert httpx2.post(url, headers={"Authorization": "Bearer another"}).status_code == 401
