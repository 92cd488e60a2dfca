"""The report as an MCP App: the real server, and the page in a host's sandbox, in a browser."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rlm_mcp.helpers.core.fixes import fingerprint
from tests.evidence.models import labeller
from tests.support.server import FORKED, Server, environment
from tests.trace.pages import correct, needs_chromium

HOST = Path(__file__).parent / "app_host"
EXTENSION = "io.modelcontextprotocol/ui"
APPS = {"mimeTypes": ["text/html;profile=mcp-app"]}
# What the specification has a host enforce for an app that declares no domains.
HOSTS_POLICY = "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
RECORD = 'secret\'s "text" \\ {0} 2'
FIX = {"question": "Which?", "record": "0", "source": None, "line": None, "text": RECORD, "value": "odd"}


class HostWithApps(Server):
    def request(self, method, params=None):
        if method == "initialize":
            params = {**params, "capabilities": {"extensions": {EXTENSION: APPS}}}
        return super().request(method, params)

    def result(self, tool, **arguments):
        return self.begin(tool, **arguments).result(200)


@pytest.fixture
def start_with_apps(workspace, home, with_model):
    servers = []

    def start():
        servers.append(HostWithApps(workspace, environment(home, **with_model), FORKED))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(params=["plain", pytest.param("reference", marks=pytest.mark.hosts)])
def host_script(request, tmp_path):
    if request.param == "plain":
        return (HOST / "plain.js").read_text()
    shutil.copy(HOST / "reference.js", tmp_path)
    packages = ["@modelcontextprotocol/ext-apps@2", "esbuild"]
    subprocess.run(["npm", "install", "--prefix", tmp_path, *packages], check=True, capture_output=True)
    bundler = [tmp_path / "node_modules/.bin/esbuild", "--bundle", tmp_path / "reference.js"]
    return subprocess.run(bundler, check=True, capture_output=True, text=True).stdout


def show_app(page, server, host_script, completion):
    """Returns the app's frame, and a list that gets what the app asks of the host itself."""
    heard = []
    [tool] = [
        tool for tool in server.request("tools/list").result(60)["tools"] if tool["name"] == "rlm_complete"
    ]
    [resource] = server.request("resources/read", {"uri": tool["_meta"]["ui"]["resourceUri"]}).result(60)[
        "contents"
    ]
    assert resource["mimeType"] in APPS["mimeTypes"]
    page.expose_function("callTool", lambda params: server.result(params["name"], **params["arguments"]))
    page.expose_function("hostHeard", lambda method, params: heard.append((method, params)) or {})
    frame = '<iframe width="700" sandbox="allow-scripts allow-same-origin"></iframe>'
    headers = {"Content-Security-Policy": HOSTS_POLICY, "Content-Type": "text/html"}
    page.route("http://host.test/", lambda route: route.fulfill(body=frame, content_type="text/html"))
    page.route("http://sandbox.test/", lambda route: route.fulfill(path=HOST / "proxy.html", headers=headers))
    page.goto("http://host.test/")
    page.add_script_tag(content=host_script)
    page.locator("iframe").evaluate(
        "async (frame, given) => { await showApp(frame, ...given); frame.src = 'http://sandbox.test/'; }",
        [resource["text"], completion],
    )
    return page.frame_locator("iframe").frame_locator("iframe"), heard


@needs_chromium
def test_a_correction_in_the_chat_reaches_the_session_and_the_model_sees_no_data(
    start_with_apps, provider, context, host_script
):
    server = start_with_apps()
    provider.script = labeller(["even", "odd"])
    server.ok("rlm_exec", code=f"kinds = llm_map('Which?', [{RECORD!r}, 'other 3'], labels=['even', 'odd'])")
    completion = server.result("rlm_complete", answer="One of each.")
    with context.new_page() as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        app, heard = show_app(page, server, host_script, completion)
        expect(app.locator(".answer")).to_contain_text("One of each.", timeout=30_000)
        app.get_by_role("link", name="How it was done").click()
        app.locator(".every-call > summary").click()
        expect(app.locator(".call").first).to_be_visible(timeout=30_000)
        app.get_by_role("button", name="Save counts").click()
        correct(app, app.locator(".correct").first, "odd")
        app.get_by_role("button", name="Send to the session").click()
        expect(app.locator(".tray")).to_contain_text("Sent 1 correction", timeout=30_000)
        while len(heard) < 2:
            page.wait_for_timeout(20)
    assert problems == []

    (_, download), (_, news) = heard
    assert '"even",1' in download["contents"][0]["resource"]["text"]
    reply = server.ok("rlm_exec", code="1")
    for told in (reply.text, news["content"][0]["text"]):
        assert "1 correction" in told
        assert "fixes=fixes" in told
    assert "secret" not in json.dumps([completion, reply.text, news])
    assert server.value("fixes") == [FIX | {"record": fingerprint(RECORD)}]


def test_fixes_need_the_ticket_which_the_model_is_not_shown_and_which_outlasts_the_server(start_with_apps):
    server = start_with_apps()
    completion = server.result("rlm_complete", answer="Done.", session="kept")
    ticket = completion["_meta"]["rlm-mcp/ticket"]
    assert ticket["key"] not in json.dumps(completion["content"])
    for forged in ({}, ticket | {"key": ""}, ticket | {"key": "0" * 32}, ticket | {"session": "other"}):
        for action in ("summary", "fix"):
            assert server.call("rlm_report", **forged, action=action, fixes=[FIX]).is_error
    assert server.error("fixes", session="kept") == "NameError"

    server.ok("rlm_exec", code="fixes = 'fixes.json'", session="kept")
    assert server.call("rlm_report", **ticket, action="fix", fixes=[FIX]).is_error
    server.ok("rlm_exec", code="fixes = [1]", session="kept")
    server.stop()
    server = start_with_apps()
    assert not server.call("rlm_report", **ticket, action="fix", fixes=[FIX]).is_error
    assert server.value("fixes", session="kept") == [1, FIX]
