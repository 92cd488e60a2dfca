"""Any provider, through litellm."""

import asyncio
import copy
import functools
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rlm_mcp.errors import ModelError
from rlm_mcp.importing import kept_for_good
from rlm_mcp.models.backend import Profile
from rlm_mcp.models.backends import listing, schemas
from rlm_mcp.models.backends.chat import Body, ChatBackend
from rlm_mcp.models.backends.quirks import quirks_of

# Longer than any deadline of the gateway's, which is the one that counts.
_NO_TIMEOUT = 86_400
# Left alone, it loads .env files, and fetches its prices and Anthropic's headers from GitHub.
_STAY_LOCAL = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


class LiteLlm(ChatBackend):
    async def prepare(self, report: Callable[[str], None]) -> Profile:
        report("loading litellm")
        return await asyncio.to_thread(self._prepare)

    def _prepare(self) -> Profile:
        self._litellm = import_litellm()
        self._api_base = self._settings.api_base or None
        self._connection = {
            "model": self._name,
            "api_base": self._api_base,
            "api_key": self._settings.api_key or None,
            "max_retries": 0,
            "timeout": _NO_TIMEOUT,
        }
        provider = self._provider()
        entry = self._entry()
        quirks = quirks_of(self._name, entry.get("litellm_provider", ""), self._api_base or "")
        self._takes_output_config = provider == "anthropic" and bool(
            entry.get("supports_native_structured_output")
        )
        self._thinks_adaptively = bool(entry.get("supports_adaptive_thinking"))
        if quirks.dialect is schemas.ANTHROPIC and not self._takes_output_config:
            quirks = replace(quirks, dialect=schemas.ANTHROPIC_EXPANDED)
        return self._profile_from(self._name, entry, quirks)

    def _provider(self) -> str:
        try:
            return str(self._litellm.get_llm_provider(self._name, api_base=self._api_base)[1])
        except Exception:
            raise ModelError(
                f"litellm knows no provider for the model {self._name!r}. Ask the user to set RLM_MODEL (or "
                "the setting that holds it) to PROVIDER/NAME, such as anthropic/claude-haiku-5-5, or to openai/NAME "
                "with RLM_API_BASE."
            ) from None

    def _entry(self) -> listing.Entry:
        try:
            summary = self._litellm.get_model_info(self._name, api_base=self._api_base)
        except Exception:  # Its way to say that it does not know the model.
            return {}
        # For a name that it does not list, the summary is a guess, on which no picture is refused.
        return {**summary, **self._litellm.model_cost.get(summary["key"], {"supports_vision": True})}

    async def _post(self, body: Body, on_sending: Callable[[], None]) -> Any:
        body = dict(body)
        if self._takes_output_config and "response_format" in body:
            # Anthropic's own parameter. From `response_format`, litellm would write every reference out.
            schema = body.pop("response_format")["json_schema"]["schema"]
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
            # This takes the place of the one that litellm makes to hold the effort.
            if self._thinks_adaptively and body.get("reasoning_effort", "none") != "none":
                body["output_config"]["effort"] = body["reasoning_effort"]
        elif "response_format" in body:
            body["response_format"] = copy.deepcopy(body["response_format"])  # Some routes edit it in place.
        response = await self._litellm.acompletion(
            drop_params=True,
            logger_fn=lambda details: on_sending(),  # First called just before the request leaves.
            **self._connection,
            **body,
        )
        completion = response.model_dump()
        usage = completion["usage"] = completion.get("usage") or {}
        if not isinstance(usage.get("cost"), int | float):
            usage["cost"] = response._hidden_params.get("response_cost") or None  # 0 means unknown.
        return completion

    async def embed(self, texts: list[str]) -> Any:
        return (await self._litellm.aembedding(input=texts, **self._connection)).model_dump()

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()


@functools.cache
def import_litellm() -> Any:
    os.environ.update(_STAY_LOCAL)
    with kept_for_good():
        import litellm

    litellm.suppress_debug_info = True  # Or it prints to stdout, which carries the protocol.
    logging.getLogger("LiteLLM").setLevel(logging.ERROR)
    return litellm
