import pytest

from tests.support.provider import Say
from tests.support.server import can_confine


def test_flags_beat_variables_which_beat_the_file(cli, workspace):
    (workspace / "config.toml").write_text("max_steps = 1")
    assert cli("config", "get", "max_steps").stdout == "30\n"
    cli("config", "set", "RLM_MAX_STEPS", "7")
    assert cli("config", "get", "max_steps").stdout == "7\n"
    assert cli("config", "get", "max_steps", max_steps=8).stdout == "8\n"
    assert "in the flags" in cli("serve", "--max-steps", "0", max_steps=8).stderr
    cli("config", "unset", "max_steps")
    assert cli("config", "get", "max_steps").stdout == "30\n"


def test_config_keeps_comments_and_hides_keys(cli, home):
    home.mkdir()
    (home / "config.toml").write_bytes(b'\xef\xbb\xbf# Mine.\r\nmodel = "local"\r\n')
    cli("config", "set", "api_key", stdin="sk-secret\n")
    assert (
        "# Mine." in (home / "config.toml").read_text() and "sk-secret" in (home / "config.toml").read_text()
    )
    shown = cli("config").stdout
    assert (
        "local" in shown and "sk-secret" not in shown and (home / "config.toml").stat().st_mode & 0o077 == 0
    )


@pytest.mark.parametrize(
    ("words", "settings", "cause"),
    [
        (("config", "set", "max_usd", "lots"), {}, "Bad max_usd"),
        (("config", "set", "max_dollars", "1"), {}, "The settings are"),
        (("serve",), {"sandbox": "off"}, "RLM_SANDBOX"),
        (("serve", "--port", "1"), {}, "--http"),
    ],
)
def test_a_bad_setting_is_named(cli, words, settings, cause):
    done = cli(*words, **settings)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_doctor_checks_each_part_and_gives_failures_their_fix(cli, workspace, tmp_path, with_model, provider):
    alone = {"HOME": tmp_path / "person", "PATH": tmp_path / "no-programs"}
    done = cli("doctor", **with_model, **alone)
    assert done.returncode == (0 if can_confine() else 1) and len(provider.requests) == 1
    assert all(
        part in done.stdout
        for part in ("sandbox", str(workspace), "openai/scripted answered", "4,999 calls left", "zed")
    )
    provider.script = lambda asked: Say("no", 401)
    done = cli("doctor", roots=workspace / "gone", **with_model, **alone)
    assert done.returncode == 1 and "RLM_API_KEY" in done.stdout and "config set roots" in done.stdout
