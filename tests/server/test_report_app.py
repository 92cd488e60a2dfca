"""Which hosts are told of the report as an MCP App. tests/trace/test_app.py runs it in a browser."""

import asyncio

import pytest
from mcp.client import advertise

EXTENSION = "io.modelcontextprotocol/ui"
APPS = {"mimeTypes": ["text/html;profile=mcp-app"]}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("has_apps", [False, True])
def test_only_a_host_that_declares_the_extension_hears_of_the_app(connect, mode, has_apps):
    async def main():
        async with connect(mode, extensions=[advertise(EXTENSION, APPS)] if has_apps else []) as client:
            [resources] = await asyncio.gather(client.list_resources(), return_exceptions=True)
            completion = await client.call_tool("rlm_complete", {"answer": "Done."})
            return client.server_capabilities, (await client.list_tools()).tools, resources, completion

    capabilities, tools, resources, completion = asyncio.run(main())
    marked = {tool.name: tool.meta["ui"] for tool in tools if "ui" in (tool.meta or {})}
    assert ("rlm-mcp/ticket" in (completion.meta or {})) == has_apps
    assert (capabilities.resources is not None) == has_apps
    assert len(tools) == 9 + has_apps
    if has_apps:
        [resource] = resources.resources
        assert resource.uri.startswith("ui://")
        assert marked == {
            "rlm_complete": {"resourceUri": resource.uri},
            "rlm_report": {"visibility": ["app"]},
        }
    else:
        assert isinstance(resources, Exception)
        assert (marked, capabilities.extensions) == ({}, None)
