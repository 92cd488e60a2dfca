import gc
import json
import os
import signal
import uuid
from types import SimpleNamespace

import pytest

from tests.support import forking
from tests.support.provider import Provider, bag_of_words
from tests.support.server import FORKED, Server, can_confine, environment


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    # One more than the cores, as tests also wait.
    return os.cpu_count() + 1


def pytest_collection_modifyitems(items):
    # A process takes over others' tests from the end. At the start, these stay with the one that has imported litellm.
    items.sort(key=lambda item: item.path.parent.name != "models")


def pytest_collection_finish():
    # The tests and their imports live to the end, so no collection of garbage need look through them.
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    if not can_confine():
        terminalreporter.write_line(
            "This kernel cannot confine a worker. Tests ran with RLM_SANDBOX=unconfined, and confinement was not tested."
        )


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
def home(tmp_path):
    return tmp_path / "rlm-home"


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def with_model(provider):
    """Settings that point at the scripted provider."""
    return {"model": "openai/scripted", "api_base": provider.url, "api_key": "sk-scripted-secret"}


@pytest.fixture
def start(workspace, home):
    """Starts servers of this test's own, in `workspace`. Keywords are settings."""
    servers = []

    def start(**settings):
        servers.append(Server(workspace, environment(home, **settings), FORKED))
        return servers[-1]

    yield start
    for server in servers:
        server.stop(signal.SIGKILL)  # Or its sessions would be saved.
        assert not server.stray_output


@pytest.fixture
def cli(workspace, home):
    def cli(*words, stdin="", **settings):
        return forking.run(words, workspace, environment(home, **settings), stdin)

    return cli


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("shared-root").resolve()
    with Provider() as provider:
        home = tmp_path_factory.mktemp("shared-home")
        caps = {"max_calls": 10**6, "max_tokens": 10**9}
        server = Server(root, environment(home, api_base=provider.url, **caps))
        yield SimpleNamespace(server=server, provider=provider, root=root, home=home)
        server.stop()


class _InSession(Server):
    """A view of the shared server in which every call goes to one session."""

    def __init__(self, shared):
        self.__dict__.update(shared.server.__dict__)
        self.session = uuid.uuid4().hex[:12]
        self.folder = shared.root / self.session
        self.home = shared.home
        self.provider = shared.provider
        # Vectors are cached by text, and tests script them differently.
        self._settings = {"embedding_model": f"openai/vectors-{self.session}"}

    def begin(self, tool, **arguments):
        return super().begin(tool, **{**arguments, "session": arguments.get("session") or self.session})

    def use_model(self, model):
        self._write_settings(model=model)

    def configure(self, **settings):
        """Change the server's settings for this test. The session begins again, in a sandbox that has them."""
        self.ok("rlm_session", action="reset")
        self._write_settings(**settings)
        self.enter_folder()

    def enter_folder(self):
        self.ok("rlm_exec", code=f"__import__('os').chdir({self.session!r})")

    def _write_settings(self, **settings):
        self._settings |= settings
        lines = (f"{name} = {json.dumps(value, default=str)}\n" for name, value in self._settings.items())
        # A new file is noticed even within one tick of the file system's clock.
        draft = self.home / "draft.toml"
        draft.write_text("".join(lines))
        draft.replace(self.home / "config.toml")


@pytest.fixture
def rlm(_shared):
    """A fresh session in a server that tests share, which saves a start each.

    `rlm.folder` is a new folder under its root, and the sandbox's working directory. `rlm.provider` is its
    model; the cache is shared too, so give each test's prompts words of their own. `rlm.configure` takes settings.
    """
    session = _InSession(_shared)
    session.use_model("openai/scripted")
    session.folder.mkdir()
    session.provider.requests.clear()
    session.provider.embeddings.clear()
    session.provider.embed = bag_of_words
    session.provider.script = lambda asked: asked.data.upper()
    session.enter_folder()
    yield session
    session.call("rlm_session", action="reset")  # Or its variables would be saved.
    session.call("rlm_session", action="close")
