import docker
import pytest

from tests.tasks.rig import FakeGitHub, Repo


@pytest.fixture(autouse=True)
def github(tmp_path, monkeypatch):
    """No test here can reach the real one: git may only use paths, and the API is on loopback."""
    server = FakeGitHub()
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "calc")


@pytest.fixture
def node_image():
    """For tests that are marked `docker`."""
    if not docker.from_env().images.list(name := "joule-harness-rig:node"):
        pytest.skip(f"there is no image {name}; .ci/rig makes it")
    return name


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path / "cold"))
    return tmp_path / "cold"
