"""The registry entry and the bundle's manifest stay true to the package."""

import json
import zipfile

import pytest

from rlm_mcp import __version__
from rlm_mcp.settings import SECRET_SETTINGS, Settings, variable_for
from tests.hosts.machine import REPOSITORY

SERVER, MANIFEST = (json.loads((REPOSITORY / name).read_text()) for name in ("server.json", "manifest.json"))


def test_both_name_this_version():
    assert {SERVER["version"], SERVER["packages"][0]["version"], MANIFEST["version"]} == {__version__}


def test_both_offer_only_real_settings_and_hide_the_secret_ones():
    is_secret = {variable_for(name): name in SECRET_SETTINGS for name in Settings.model_fields}
    for variable in SERVER["packages"][0]["environmentVariables"]:
        assert variable.get("isSecret", False) == is_secret[variable["name"]]
    for name, value in MANIFEST["server"]["mcp_config"]["env"].items():
        field = MANIFEST["user_config"][value.removeprefix("${user_config.").removesuffix("}")]
        assert field.get("sensitive", False) == is_secret[name]
        assert field.get("required") or "default" in field  # Else the server would get the placeholder.


@pytest.mark.hosts
def test_the_bundle_is_valid_and_holds_only_the_package(real):
    real.run("mcpb", "validate", REPOSITORY / "manifest.json")
    real.run("mcpb", "pack", REPOSITORY, "rlm.mcpb")

    with zipfile.ZipFile(real.project / "rlm.mcpb") as bundle:
        names = bundle.namelist()
    assert MANIFEST["server"]["entry_point"] in names
    top = {"manifest.json", "pyproject.toml", "README.md", "LICENSE", "rlm_mcp", "chunkers"}
    assert {name.partition("/")[0] for name in names} == top
