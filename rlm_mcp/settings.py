"""Settings: flags, then RLM_* variables, then the user's config.toml. Never a file in the workspace."""

import contextlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rlm_mcp import home
from rlm_mcp.errors import BadInput

SECRET_SETTINGS = ("api_key", "http_keys")


def _paths(value: Any) -> Any:
    parts = value.split(os.pathsep) if isinstance(value, str) else value
    if not isinstance(parts, list | tuple):
        return parts
    return [os.path.realpath(os.path.expanduser(str(part))) for part in parts if part]


def _half_the_memory_mb() -> int:
    return min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**21, 8192)


Paths = Annotated[tuple[Path, ...], BeforeValidator(_paths)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = Field("", description="The fast sub-model: a litellm name, local, local/REPO, host/NAME")
    strong_model: str = Field("", description="Drives child RLMs and ask, and judges audits")
    fallback_model: str = Field("", description="Serves where no model is set; install sets it per host")
    api_base: str = Field("", description="The endpoint, for Ollama, vLLM or a LiteLLM proxy")
    api_key: str = Field("", repr=False, description="The key, if not in the provider's own variable")
    context_tokens: int | None = Field(None, ge=1, description="The sub-model's window")
    output_tokens: int = Field(8192, ge=1, description="The longest reply that a sub-model may give")
    call_timeout: float = Field(180, gt=0, description="Seconds that one model request may take")
    roots: Paths = Field((), description="Readable folders, joined as in PATH; else the start folder")
    extra_roots: Paths = Field((), description="Folders that are readable beside the roots")
    max_usd: float = Field(10, ge=0, description="Dollars over any 24 hours")
    max_calls: int | None = Field(None, ge=0, description="Calls over any 24 hours: 5,000, or 300 by host/")
    max_tokens: int = Field(20_000_000, ge=0, description="Tokens over any 24 hours")
    concurrency: int = Field(32, ge=1, le=1024, description="Most model calls in flight")
    max_depth: int = Field(2, ge=1, description="Levels of recursion; 1 allows flat calls only")
    max_steps: int = Field(30, ge=1, description="Steps for a child RLM, or for ask")
    exec_timeout: float = Field(120, gt=0, description="Seconds for a cell, waits for models not counted")
    memory_mb: int = Field(default_factory=_half_the_memory_mb, ge=64, description="Memory for one sandbox")
    idle_seconds: float = Field(900, gt=0, description="Seconds after which an idle session leaves memory")
    reply_wait: float = Field(45, gt=0, description="Seconds after which a call answers 'running'")
    reply_bytes: int = Field(8000, ge=1000, description="The longest reply to the agent")
    helpers: Paths = Field((), description="Your own Python files, whose functions join each sandbox")
    sandbox: Literal["confined", "unconfined"] = Field("confined", description="Whether the kernel confines")
    http_keys: str = Field("", repr=False, description="Bearer tokens for HTTP, joined by commas")

    @property
    def file_bytes(self) -> int:
        """The most that a worker may have the server put on disk at once. Text can grow as it is written."""
        return 8 * self.memory_mb * 2**20

    def model_for(self, role: str) -> str:
        """The model that plays `role`, "fast" or "strong". Empty if none is set."""
        return (self.strong_model if role == "strong" else "") or self.model or self.fallback_model

    def secrets(self) -> list[str]:
        """Keys that must never reach a reply or a trace. Short ones would match ordinary text."""
        found = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN", "_SECRET"))]
        keys = (self.api_key, *self.http_keys.split(","), *found)
        return [key for key in keys if len(key) >= 8 and not key.isdigit()]

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets():
            text = text.replace(secret, "[key]")
        return text

    def call_cap(self, model: str) -> int:
        if self.max_calls is not None:
            return self.max_calls
        return 300 if model.startswith("host/") else 5000


def variable_for(name: str) -> str:
    return f"RLM_{name.upper()}"


def validate(layers: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Merge named layers, the weakest first. An error says which layer holds the bad value."""
    try:
        return Settings(**{name: value for layer in layers.values() for name, value in layer.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        origin = next(origin for origin in reversed(list(layers)) if name in layers[origin])
        if problem["type"] == "extra_forbidden":
            known = ", ".join(Settings.model_fields)
            raise BadInput(f"Unknown setting {name!r} in {origin}. The settings are: {known}.") from None
        raise BadInput(f"Bad {name} ({variable_for(name)}) in {origin}: {problem['msg']}.") from None


class Config:
    """The settings as they stand now: a change in the config file applies without a restart."""

    def __init__(self, flags: Mapping[str, Any] | None = None) -> None:
        self._flags = dict(flags or {})
        self._file = home.config_file()
        self._stamp = self._file_stamp()
        self._settings = validate(self.layers())

    @property
    def now(self) -> Settings:
        """While the file is broken, the last good settings: work in hand must still be stopped and saved."""
        with contextlib.suppress(BadInput):
            self.check()
        return self._settings

    def check(self) -> None:
        """Raises if the file has been broken since the start."""
        if (stamp := self._file_stamp()) != self._stamp:
            self._settings, self._stamp = validate(self.layers()), stamp

    def layers(self) -> dict[str, Mapping[str, Any]]:
        try:
            stored = tomllib.loads(self._file.read_text("utf-8-sig")) if self._file.exists() else {}
        except ValueError as error:
            raise BadInput(f"{self._file} is not valid TOML: {error}") from None
        environment = {
            name: value for name in Settings.model_fields if (value := os.environ.get(variable_for(name)))
        }
        return {str(self._file): stored, "the environment": environment, "the flags": self._flags}

    def _file_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self._file)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
