"""An embedded model, for people with no key or with private data. Nothing leaves the machine."""

import asyncio
import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlm_mcp.errors import ModelError
from rlm_mcp.models.backend import Call, CallFailed, Profile, Reply

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"
_NEEDED_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_LONGEST_REPLY = 1024


class Local:
    def __init__(self, name: str) -> None:
        self._source = name.partition("/")[2] or DEFAULT_REPO

    async def prepare(self, report: Callable[[str], None]) -> Profile:
        if not importlib.util.find_spec("mistralrs"):
            raise ModelError(
                'The embedded model needs the extra `local`. Ask the user to install ".[local]" from the '
                "rlm-mcp checkout."
            )
        loop = asyncio.get_running_loop()

        def tell(status: str) -> None:
            loop.call_soon_threadsafe(report, status)

        try:
            window = await asyncio.to_thread(self._load, tell)
        except Exception as error:
            raise ModelError(
                f"Could not load the local model {self._source}: {error}\nAsk the user to check the name, which "
                "is a Hugging Face repo or a folder with safetensors weights, and the network."
            ) from None
        return Profile(window, min(_LONGEST_REPLY, window // 2), 0.0, 0.0, concurrency=1)

    def _load(self, report: Callable[[str], None]) -> int:
        folder = Path(self._source).expanduser()
        # A relative folder would let the workspace choose the model.
        if not folder.is_absolute():
            folder = _download(self._source, report)
        elif not (folder / "config.json").is_file():
            raise FileNotFoundError(f"{folder} has no config.json")
        report(f"loading {self._source}")
        os.environ.setdefault("RUST_LOG", "off")
        import mistralrs

        self._mistralrs: Any = mistralrs
        model = self._mistralrs.Which.Plain(model_id=str(folder))
        self._runner = self._mistralrs.Runner(which=model, in_situ_quant="Q8_0", token_source="none")
        return int(self._runner.max_sequence_length())

    async def send(self, call: Call) -> Reply:
        # Left free, a small model can fill a whole reply with white space.
        compact = {
            "x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        }
        grammar = (
            {"grammar_type": "json_schema", "grammar": json.dumps(call.schema | compact)}
            if call.schema
            else {}
        )
        try:
            request = self._mistralrs.ChatCompletionRequest(
                model="default", messages=call.messages, max_tokens=call.max_tokens, temperature=0, **grammar
            )
            response = await asyncio.to_thread(self._runner.send_chat_completion_request, request)
        except Exception as error:
            raise CallFailed(
                "too_long" if "sequence length" in str(error) else "bad_request", str(error)
            ) from None
        choice, usage = response.choices[0], response.usage
        cut_off = choice.finish_reason == "length"
        return Reply(
            choice.message.content or "",
            "length" if cut_off else "stop",
            usage.prompt_tokens,
            usage.completion_tokens,
        )


def _download(repo: str, report: Callable[[str], None]) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import LocalEntryNotFoundError
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **{**options, "disable": True})  # type: ignore[no-untyped-call]
            self._counts_bytes, self._done = options.get("unit") == "B", 0

        def update(self, n: float | None = 1) -> None:
            self._done += int(n or 0)
            if self._counts_bytes and self.total:
                report(f"downloading {repo}: {self._done >> 20:,} of {int(self.total) >> 20:,} MB")

    try:
        folder = Path(
            huggingface_hub.snapshot_download(repo, allow_patterns=_NEEDED_FILES, local_files_only=True)
        )
        if any(folder.glob("*.safetensors")):
            return folder
    except LocalEntryNotFoundError:
        pass
    report(f"downloading {repo}")
    return Path(huggingface_hub.snapshot_download(repo, allow_patterns=_NEEDED_FILES, tqdm_class=Progress))
