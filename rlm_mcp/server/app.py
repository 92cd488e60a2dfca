"""Put the server together, and run it until its transport ends or it is told to stop."""

import asyncio
import contextlib
import functools
import os
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

import mcp_types as types
from mcp.server.lowlevel import Server

from rlm_mcp import __version__
from rlm_mcp.guide import hints, method
from rlm_mcp.recursion.children import run_children
from rlm_mcp.server import prompts, tools
from rlm_mcp.server.calls import Calls
from rlm_mcp.server.host import Context, Rounds
from rlm_mcp.server.stdio import over_stdio
from rlm_mcp.sessions.manager import Sessions
from rlm_mcp.settings import Config

Transport = Callable[[Server[Any]], Coroutine[Any, Any, None]]

OWNER_KEY = "rlm_mcp.owner"
_DESCRIPTORS = 8192


def build(sessions: Sessions, is_local: bool) -> Server[Any]:
    config = sessions.services.config
    calls, rounds = Calls(sessions, is_local), Rounds()
    user_helpers = hints.user_helpers(config.now.helpers)
    # The first step should find a sandbox waiting, but the tool list comes first.
    loop = asyncio.get_running_loop()
    loop.call_later(0.2, sessions.services.spare.prepare, config.now)

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools.listing(user_helpers))

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        owner = context.request.scope[OWNER_KEY] if context.request else ""
        work = functools.partial(calls.call, params.name, params.arguments or {})
        return await rounds.serve(context, params, owner, calls.settings.reply_wait, work)

    async def list_prompts(context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=prompts.listing())

    async def get_prompt(context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        return prompts.render(params.name, params.arguments or {})

    async def roots_changed(context: Context, params: object) -> None:
        calls.roots_changed()

    own = "\n".join(["\n\nThe user's own helpers, in rlm_exec:", *user_helpers]) if user_helpers else ""
    server: Server[Any] = Server(
        "rlm-mcp", version=__version__, instructions=method.INSTRUCTIONS + own,
        on_list_tools=list_tools, on_call_tool=call_tool, on_list_prompts=list_prompts, on_get_prompt=get_prompt,
    )  # fmt: skip
    server.middleware.clear()  # The SDK's own spans. Ours come from the trace.
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, roots_changed
    )
    return server


async def serve(config: Config, transport: Transport) -> NoReturn:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # Each call in flight is a descriptor, and macOS starts with 256.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_DESCRIPTORS, hard % 2**63)), hard))
    sessions, stop = Sessions(config, run_children), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    serving = asyncio.create_task(transport(build(sessions, is_local=transport is over_stdio)))
    serving.add_done_callback(lambda _: stop.set())
    await stop.wait()
    # A person who presses Ctrl-C again means now. A host's SIGTERM only follows up on closing stdin.
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, os._exit, 130)
    await sessions.close()
    if failure := serving.done() and serving.exception():
        print(f"rlm-mcp: {failure!r}", file=sys.stderr)
    sys.stderr.flush()
    # An ordinary exit would wait for threads that are importing a back end or downloading a model.
    os._exit(1 if failure else 0)
