"""The harness as users get it: installed outside the checkout, and run by an ordinary user."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

UID = 4242
NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


@pytest.fixture(scope="module")
def public():
    """A folder that any user can reach, with a copy of the checkout as a git repository."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        source = Path(folder, "source")
        listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
        for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
        commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm copy"
        subprocess.run(commit, shell=True, cwd=source, check=True)
        yield Path(folder)


def install(folder, requirement):
    # Root's own Python may lie in a home folder that the ordinary user cannot enter.
    python = shutil.which("python3", path="/usr/bin") if os.getuid() == 0 else sys.executable
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", requirement], check=True)
    return folder / "bin/harness"


@pytest.fixture(scope="module")
def from_wheel(public):
    subprocess.run([sys.executable, "-m", "build", "-q", "-o", public / "dist", public / "source"], check=True)
    return install(public / "wheel", next(public.glob("dist/*.whl")))


@pytest.fixture
def user(public):
    """Runs a command in a home folder with spaces in its path; for root, as a member of the engine's group."""
    home = Path(tempfile.mkdtemp(prefix="a home ", dir=public))
    options = {}
    if os.getuid() == 0:
        os.chown(home, UID, UID)
        socket = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
        options = {"user": UID, "group": UID, "extra_groups": [socket.stat().st_gid] if socket.exists() else []}

    def run(*command, expect=0, **env):
        env = {name: value for name, value in os.environ.items() if name != "HARNESS_HOME"} | {"HOME": str(home)} | env
        env.setdefault("HARNESS_LOCK_DIR", str(home))
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, umask=0o077, **options)
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    run.home = home
    return run


@pytest.fixture
def only_the_basics(public):
    """A PATH with no bubblewrap on it."""
    folder = public / "basics"
    if not folder.exists():
        folder.mkdir()
        for name in ("git", "sh", "cp", "rm", "chmod", "ls", "cat", "find"):
            (folder / name).symlink_to(shutil.which(name))
    return str(folder)


def check_demo(user, done, sandbox):
    result = json.loads(done.stdout)
    assert {trace["verdict"] for trace in result["attempts"]} == {"pass", "fail"}
    assert all("simulated" in trace["labels"] and trace["usd"] > 0 for trace in result["attempts"])
    assert {trace["sandbox"]["kind"] for trace in result["attempts"]} == {sandbox}
    assert (user.home / result["site"]).is_file()
    assert not (user.home / "traces").exists()


def test_the_demo_from_a_wheel_needs_no_sandbox(from_wheel, user, only_the_basics):
    check_demo(user, user(from_wheel, "demo", "--json", PATH=only_the_basics, **NO_ENGINE), "host")
    user(from_wheel, "verify", "harness-demo/traces")


@pytest.mark.bubblewrap
def test_the_demo_from_a_git_address(public, user):
    command = install(public / "git", f"git+file://{public}/source")
    check_demo(user, user(command, "demo", "--json", **NO_ENGINE), "bubblewrap")


def test_with_no_sandbox_the_host_takes_only_what_ships_with_the_harness(from_wheel, user, only_the_basics):
    bare = {"PATH": only_the_basics, **NO_ENGINE}
    assert "unisolated" in user(from_wheel, "run", "sample-001", "--tier", "reference", **bare).stdout
    refused = user(from_wheel, "run", "sample-001", "--tier", "minimal", expect=3, OPENAI_API_KEY="unused", **bare)
    assert "No Docker engine answers" in refused.stderr and "--sandbox host" in refused.stderr


@pytest.mark.docker
def test_an_ordinary_user_in_the_docker_group(from_wheel, user):
    # Set-up runs as root in its container, and must leave nothing that the user cannot remove.
    setup = 'setup = ["mkdir -p made/by && touch made/by/root /opt/tool"]\n'
    user("mkdir", "tasks")
    user("cp", "-r", from_wheel.parents[2] / "source/tasks/sample-003", "tasks/mine")
    manifest = user.home / "tasks/mine/task.toml"
    manifest.write_text(manifest.read_text().replace("[environment]\n", "[environment]\n" + setup))
    (trace,) = json.loads(user(from_wheel, "run", "mine", "--tier", "minimal", "--scripted", "--json").stdout)[
        "attempts"
    ]
    assert (trace["sandbox"]["kind"], trace["verdict"]) == ("docker", "pass")
    assert trace["attention"]["f1"] == 1  # what set-up made is no part of the diff
    assert {path.lstat().st_uid for path in user.home.rglob("*")} == {user.home.stat().st_uid}
