"""Each runs on both paths: through litellm, and straight to an OpenAI-style endpoint."""

import random
import socket
import time
import uuid
from collections import Counter

import pytest

from rlm_mcp.errors import ModelError
from tests.support.provider import Provider, Say
from tests.support.server import FORKED, Server, environment

COUNT = '{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}'


@pytest.fixture(scope="module", params=["hosted_vllm/scripted", "openai/scripted"], ids=["litellm", "direct"])
def pair(request, tmp_path_factory):
    with Provider() as provider:
        settings = {
            "model": request.param,
            "api_base": provider.url,
            "api_key": "sk-scripted-secret",
        }
        server = Server(
            tmp_path_factory.mktemp("root"), environment(tmp_path_factory.mktemp("home"), **settings), FORKED
        )
        server.ok("llm_query", query="warm up")
        yield server, provider
        server.stop()
        assert not server.stray_output


@pytest.fixture
def model(pair):
    """The provider, with `batch(items)`, which asks a question that no other test does."""
    server, provider = pair
    provider.requests.clear()
    query = f"question {uuid.uuid4()}"
    provider.server = server
    provider.query = query
    provider.batch = lambda items, **more: server.call(
        "llm_batch", query=query, items=items, into="r", **more
    )
    provider.values = lambda: server.value("[v.kind if isinstance(v, Failure) else v for v in r]")
    return provider


def test_results_keep_input_order_and_only_failures_are_sent_again(model):
    faults = {"2": "", "4": Say("no good", 400)}
    model.script = lambda asked: (
        time.sleep(random.random() / 10) or faults.get(asked.data, f"got {asked.data}")
    )
    reply = model.batch(list("012345"))
    assert "4 of 6" in reply
    assert "no good" in reply
    assert "failures" in reply.footer
    assert model.values() == ["got 0", "got 1", "empty", "got 3", "bad_request", "got 5"]
    assert model.server.value("r.failed") == [2, 4]
    assert len(model.requests) == 6
    faults.clear()
    model.batch(list("012345"))
    assert model.server.value("[r.failed, r.cached]") == [[], 4]
    assert sorted(asked.data for asked in model.requests[6:]) == ["2", "4"]
    model.batch(list("01"), fresh=True)
    assert len(model.requests) == 10


def test_calls_that_fail_once_are_all_answered(model):
    seen = Counter()

    def flaky(asked):
        seen[asked.data] += 1
        number = int(asked.data)
        return (
            Say("oops", [500, 502, 503, 429][number % 4])
            if number % 5 == 0 and seen[asked.data] == 1
            else asked.data
        )

    model.script = flaky
    items = [str(n) for n in range(100)]
    assert len(model.batch(items).text) < 1000
    assert model.values() == items
    assert len(model.requests) == 120


def test_a_rate_limit_is_waited_out_and_concurrency_falls(model):
    refused = {}

    def crowded(asked):
        if asked.in_flight > 3:
            refused[asked.data] = asked.at
            return Say("slow down", 429, headers={"Retry-After": "1"})
        time.sleep(0.05)
        return "too soon" if asked.at - refused.get(asked.data, 0) < 1 else "fine"

    model.script = crowded
    model.batch([str(n) for n in range(40)])
    assert model.values() == ["fine"] * 40
    assert refused
    assert len(model.requests) < 4 * 40


def test_a_bad_key_stops_the_batch_early_and_is_not_shown(caller, provider, unlisted):
    provider.script = lambda asked: Say(f"Incorrect key {asked.headers['authorization']}", 401)
    session = caller(unlisted)
    assert session.ask(range(200)) == ["auth"] * 200
    said = str([request.failure for request in session.requests] + session.events)
    assert "RLM_API_KEY" in said
    assert "sk-scripted" not in said
    assert session.calls_counted() == {0}
    assert len(provider.requests) <= 32  # One round.


def test_the_key_and_any_text_reach_the_provider(caller, provider, unlisted):
    caller(unlisted).ask(["café 汉字"])
    (asked,) = provider.requests
    assert (asked.path, asked.data) == ("/v1/chat/completions", "café 汉字")
    assert asked.headers["authorization"] == "Bearer sk-scripted"
    assert asked.headers["content-type"] == "application/json"


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_environments_proxy_is_used(caller, provider, monkeypatch, scheme):
    monkeypatch.setenv("http_proxy", f"{scheme}127.0.0.1:{provider.server_port}")
    monkeypatch.setenv("no_proxy", "")
    assert caller().ask(["x"]) == ["ok"]
    assert provider.requests[0].path == f"{provider.url}/chat/completions"


def test_a_password_in_the_address_is_used(caller, provider):
    assert caller(api_base=provider.url.replace("//", "//name:word@")).ask(["x"]) == ["ok"]
    assert provider.requests[0].headers["authorization"].startswith("Basic ")


def test_an_account_without_credit_is_not_waited_for(caller, provider, unlisted):
    provider.script = lambda asked: Say("Check your plan", 429, error={"code": "insufficient_quota"})
    assert caller(unlisted).ask(["x"]) == ["quota"]


@pytest.mark.parametrize(
    ("said", "item", "kind", "named"),
    [
        (Say("half", finish="length"), "x", "cut_off", "RLM_OUTPUT_TOKENS"),
        (Say("fine", prompt_tokens=4096), "some words " * 20_000, "clipped", "4,096 tokens"),
        (Say("fine", prompt_tokens=4096), "x" * 200_000, "clipped", "4,096 tokens"),
        (Say("fine", prompt_tokens=4096), "汉字。" * 7800, "clipped", "4,096 tokens"),
        (Say("Request too large for it. Limit 30000", 429), "x", "too_long", "30000"),
        (Say("", finish="content_filter"), "x", "refused", "filter"),
        (Say("<think>never ends"), "x", "empty", "empty"),
        (Say("This model's maximum context length is 8192 tokens", 400), "x", "too_long", "8192"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_reply_that_is_no_whole_answer_is_a_failure(model, said, item, kind, named):
    model.script = lambda asked: said
    assert named in model.batch([item])
    assert model.values() == [kind]
    assert len(model.requests) == 1


def test_json_is_found_after_thinking_and_in_a_fence(model):
    model.script = lambda asked: '<think>{"n": 1}?</think>\nHere:\n```json\n{"n": 3}\n```'
    model.batch(["x"], schema=COUNT)
    assert model.values() == [{"n": 3}]
    assert len(model.requests) == 1
    assert model.requests[0].body["response_format"]["json_schema"]["schema"]["required"] == ["n"]


def test_bad_json_gets_bounded_repair_and_is_not_kept(model):
    model.script = lambda asked: (
        {"n": 5} if asked.data == "learns" and "not valid" in asked.last else {"n": "many"}
    )
    assert "'many' is not of type 'integer'" in model.batch(["learns", "never"], schema=COUNT)
    assert model.values() == [{"n": 5}, "schema"]
    assert len(model.requests) == 2 + 3
    model.script = lambda asked: {"n": 6}
    model.batch(["learns", "never"], schema=COUNT)
    assert model.values() == [{"n": 5}, {"n": 6}]
    assert len(model.requests) == 6


def test_a_call_that_hangs_meets_its_deadline_and_is_tried_again(caller, provider, unlisted):
    session = caller(unlisted, call_timeout=2)
    session.ask(["warm up"])
    provider.requests.clear()
    provider.script = lambda asked: time.sleep(20) if len(provider.requests) == 1 else "second try"
    assert session.ask(["x"]) == ["second try"]
    assert session.requests[0].billed == 2


def test_duplicates_are_asked_once(model):
    model.script = lambda asked: time.sleep(0.1) or "same"
    model.batch(["x"] * 10)
    assert model.values() == ["same"] * 10
    assert len(model.requests) == 1


def test_an_address_that_has_never_answered_fails_the_batch_at_no_cost(caller, unlisted, quick_retries):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        session = caller(unlisted, api_base=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        assert session.ask(range(500)) == ["unavailable"] * 500
    assert session.calls_counted() == {0}
    assert max(event["retries"] for event in session.events) == 4


def test_an_unknown_provider_is_named(caller):
    with pytest.raises(ModelError, match=r"nobody/nothing.*RLM_MODEL"):
        caller("nobody/nothing").ask(["x"])


def test_copies_of_a_failing_item_are_paid_for_once_and_a_broken_emoji_is_sent(model):
    model.script = lambda asked: ""
    model.server.ok("rlm_exec", code=f"r = llm_batch({model.query!r}, ['half \\ud83d'] * 5)")
    assert model.values() == ["empty"] * 5
    assert [asked.data for asked in model.requests] == ["half \\ud83d"]


def test_a_reply_that_used_its_whole_cap_is_cut_off_whatever_the_provider_says(model):
    model.script = lambda asked: "four" * (asked.body["max_tokens"] - 1)
    model.batch(["x"])
    assert model.values() == ["cut_off"]
