"""Streamable HTTP: a bearer token always, and Host and Origin checked on any bind."""

import contextlib
import hashlib
import hmac
import secrets
import socket
import sys
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from rlm_mcp import home
from rlm_mcp.errors import BadInput
from rlm_mcp.protocol import MAX_FRAME_BYTES
from rlm_mcp.server.app import OWNER_KEY, Transport
from rlm_mcp.settings import Config

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_EVERY_ADDRESS = ("0.0.0.0", "::", "")


def transport(config: Config, host: str, port: int, names: list[str]) -> Transport:
    """Binds at once, so that a port in use is an ordinary error. `names` are other names for this server."""
    generated = [] if _configured(config) else [_generated_token()]
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    shown_host = f"[{host}]" if ":" in host else host
    known = [*_LOOPBACK, *names, *([] if host in _EVERY_ADDRESS else [shown_host])]
    hosts = [form for name in known for form in (name, f"{name}:*")]
    origins = [f"{scheme}://{form}" for form in hosts for scheme in ("http", "https")]
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)

    async def run(server: Server[Any]) -> None:
        app = server.streamable_http_app(transport_security=security, max_request_body_size=MAX_FRAME_BYTES)

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan":
                return await app(scope, receive, send)
            if owner := _owner(
                Headers(scope=scope).get("authorization", ""), _configured(config) or generated
            ):
                return await app({**scope, OWNER_KEY: owner}, receive, send)
            refusal = {
                "error": "invalid_token",
                "error_description": "Send `Authorization: Bearer TOKEN` (RLM_HTTP_KEYS).",
            }
            return await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

        web = uvicorn.Server(uvicorn.Config(guarded, log_level="warning", interface="asgi3", ws="none"))
        web.capture_signals = contextlib.nullcontext  # type: ignore[method-assign, assignment]
        token = (
            f"The bearer token is in {home.data_folder() / 'http-token'}"
            if generated
            else "Tokens: RLM_HTTP_KEYS"
        )
        print(
            f"rlm-mcp: serving http://{shown_host}:{listener.getsockname()[1]}/mcp\n{token}",
            file=sys.stderr,
            flush=True,
        )
        await web.serve([listener])

    return run


def _configured(config: Config) -> list[str]:
    return [key.strip() for key in config.now.http_keys.split(",") if key.strip()]


def _generated_token() -> str:
    path = home.private_folder() / "http-token"
    if not path.exists():
        with home.replacing(path) as draft:
            draft.write(secrets.token_urlsafe(32).encode())
    if not (token := path.read_text().strip()):
        raise BadInput(f"{path} is empty. Delete it, and a new token is made.")
    return token


def _owner(authorization: str, keys: list[str]) -> str | None:
    scheme, _, token = authorization.partition(" ")
    offered = token.strip().encode()
    if scheme.lower() == "bearer" and any(hmac.compare_digest(offered, key.encode()) for key in keys):
        return hashlib.sha256(offered).hexdigest()
    return None
