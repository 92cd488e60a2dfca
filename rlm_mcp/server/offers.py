"""What we take from a host that offers it: its roots, the user's leave for a path, and its model."""

import asyncio
import contextlib
import json
from pathlib import Path
from urllib.parse import unquote, urlparse

import mcp_types as types

from rlm_mcp.errors import RlmError
from rlm_mcp.models.backend import Call, CallFailed, Reply
from rlm_mcp.server.host import HostError, Mailbox
from rlm_mcp.sessions.job import Job
from rlm_mcp.workspace import OutsideRoots, Workspace

_ROOTS_SECONDS = 10


async def adopt_roots(workspace: Workspace, mailbox: Mailbox) -> None:
    with contextlib.suppress(HostError, TimeoutError):
        listed: types.ListRootsResult = await asyncio.wait_for(
            mailbox.ask(types.ListRootsRequest()), _ROOTS_SECONDS
        )
        paths = [Path(unquote(urlparse(str(root.uri)).path)).resolve() for root in listed.roots]
        workspace.offered = tuple(path for path in paths if path.is_dir())


async def ask_leave(workspace: Workspace, job: Job, mailbox: Mailbox) -> None:
    """If the job's path is outside the roots, let the user allow it. If they do not, the load says why it fails."""
    try:
        workspace.resolve(workspace.split_glob(job.arguments["path"])[0])
    except OutsideRoots as outside:
        if outside.path.exists():
            job.report("waiting for the user to allow the path")
            await _ask_leave(workspace, outside.path, mailbox)
            job.report("")
    except (RlmError, ValueError):
        pass


async def _ask_leave(workspace: Workspace, path: Path, mailbox: Mailbox) -> None:
    message = (
        f"The agent wants rlm-mcp to read {json.dumps(str(path))}, which is outside the workspace. Its text may be "
        "sent to your sub-model. Allow that until this server stops?"
    )
    form = types.ElicitRequestFormParams(
        message=message, requested_schema={"type": "object", "properties": {}}
    )
    with contextlib.suppress(HostError):
        if (await mailbox.ask(types.ElicitRequest(params=form))).action == "accept":
            workspace.granted.append(path)


async def sample(mailbox: Mailbox, call: Call) -> Reply:
    turns = [message for message in call.messages if message["role"] != "system"]
    params = types.CreateMessageRequestParams(
        messages=[
            types.SamplingMessage(
                role="user" if turn["role"] == "user" else "assistant",
                content=types.TextContent(text=turn["content"]),
            )
            for turn in turns
        ],
        system_prompt="\n".join(m["content"] for m in call.messages if m["role"] == "system") or None,
        max_tokens=call.max_tokens,
    )
    try:
        result: types.CreateMessageResult = await mailbox.ask(types.CreateMessageRequest(params=params))
    except HostError as error:
        raise CallFailed("declined", f"The host or the user declined to sample: {error}") from None
    text = result.content.text if isinstance(result.content, types.TextContent) else ""
    return Reply(text, "length" if result.stop_reason == "maxTokens" else "stop")
