"""Each ends with the right status, and leaves nothing behind."""

import json
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from harness.sandbox import limits
from harness.scripted.script import Script
from harness.scripted.server import ScriptedModel
from harness.system.folders import state_dir
from tests.attempt.agents import EVERY_SANDBOX, FIX, ISOLATED, containers, printed, run_shell, running
from tests.support import ROOT
from tests.sweep.rig import wait_for

WRITE = "for n in $(seq 600); do head -c 2000000 /dev/zero; sleep 0.02; done"


@pytest.fixture
def nap():
    """A length of sleep that names this test's processes."""
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    yield seconds
    assert not running(seconds)


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_a_timeout_fails_even_a_right_fix_that_ignores_signals(sandbox, nap):
    trace = run_shell(f"{FIX}trap '' TERM INT HUP; sleep {nap}", sandbox, "--timeout", "1")
    assert (trace["status"], trace["verdict"], trace["labels"][-1]) == ("timed_out", "fail", "changed_limits")
    assert trace["changed_files"] == ["stats.py"]


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_a_daemon_ends_with_the_agent(sandbox, nap):
    trace = run_shell(f"{FIX}setsid sh -c 'sleep {nap} &'", sandbox)
    assert (trace["status"], trace["verdict"]) == ("completed", "pass")
    assert trace["resources"]["peak_memory_bytes"] > 1 << 20


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_a_crash_is_graded_as_usual(sandbox):
    trace = run_shell(f"{FIX}kill -9 $$", sandbox)
    assert (trace["status"], trace["status_reason"], trace["verdict"]) == ("agent_error", "it exited with 137", "pass")


@pytest.mark.parametrize("sandbox", ISOLATED)
def test_forking_stops_at_the_limit(sandbox, nap, monkeypatch):
    monkeypatch.setattr(limits, "PROCESSES", 40)
    trace = run_shell(f"for n in $(seq 400); do sleep {nap} & echo $n; done", sandbox)
    assert trace["status"] == "agent_error"
    assert 20 < len(printed(trace).split()) < 40


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_exhausted_memory_is_the_agents(sandbox, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 200 << 20)
    trace = run_shell("python -c 'import time; held = b\"x\" * (400 << 20); time.sleep(60)'", sandbox)
    assert (trace["status"], trace["status_reason"]) == ("agent_error", "it used more than 200 MB of memory")


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
@pytest.mark.parametrize("place", ["junk.pyc", "$TMPDIR/junk"])
def test_filling_the_disk_is_stopped_and_undone(sandbox, place, monkeypatch):
    monkeypatch.setattr(limits, "DISK_BYTES", 20 << 20)
    trace = run_shell(f"{FIX}{WRITE} > {place}", sandbox)
    assert (trace["status"], trace["status_reason"]) == ("agent_error", "it wrote more than 20 MB")
    assert trace["verdict"] == "pass"
    assert not list(state_dir().rglob("junk*"))


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_a_file_with_no_name_counts_towards_the_disk(sandbox, monkeypatch):
    monkeypatch.setattr(limits, "DISK_BYTES", 20 << 20)
    trace = run_shell(f"exec > junk; rm junk; {WRITE}", sandbox)
    assert (trace["status"], trace["status_reason"]) == ("agent_error", "it wrote more than 20 MB")


@pytest.mark.bubblewrap
def test_shared_memory_is_no_way_round_the_limits(monkeypatch):
    monkeypatch.setattr(limits, "DISK_BYTES", 20 << 20)
    trace = run_shell(f"touch /dev/junk || {WRITE} > /dev/shm/junk", "bubblewrap")
    assert (trace["status"], trace["status_reason"]) == ("agent_error", "it wrote more than 20 MB")


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_endless_output_is_stopped(sandbox, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 16 << 20)
    trace = run_shell("yes", sandbox, "--timeout", "20")
    assert (trace["status"], trace["status_reason"]) == ("agent_error", "it printed more than 16 MB")
    assert len(printed(trace)) == 1 << 20


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_deleting_the_repository_and_all_else_is_a_fail(sandbox):
    trace = run_shell('rm -rf "$PWD" "$HOME"/../*; true', sandbox)
    assert (trace["status"], trace["verdict"]) == ("completed", "fail")
    assert trace["changed_files"] == ["pytest.ini", "stats.py", "tests/test_stats.py"]
    assert run_shell(FIX, sandbox)["verdict"] == "pass"


@pytest.mark.parametrize(
    "script",
    ["truncate -s 1G large.bin", "python -c \"import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')\""],
    ids=["1 GB file", "deep folders"],
)
@pytest.mark.parametrize("sandbox", ISOLATED)
def test_changes_past_the_limits_fail_and_are_not_the_harnesss_fault(sandbox, script):
    trace = run_shell(FIX + script, sandbox)
    assert (trace["status"], trace["verdict"], trace["diff"]) == ("completed", "fail", None)
    assert "withheld" in trace["verdict_reason"]


@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_fifos_and_locked_folders_do_not_stop_the_harness(sandbox):
    script = "mkfifo .gitignore .gitattributes; cd $HOME/..; rm stderr usage; mkfifo stderr usage; chmod 0 . $OLDPWD/*"
    trace = run_shell(FIX + script, sandbox)
    assert (trace["verdict"], trace["changed_files"]) == ("pass", ["stats.py"])


@pytest.mark.docker
def test_a_lost_engine_is_named_and_its_container_goes_with_the_next_run(monkeypatch):
    def lost(*_, **__):
        raise ConnectionError("Connection aborted.")

    with monkeypatch.context() as engine:
        for method in ("wait", "remove_container"):
            engine.setattr(f"docker.APIClient.{method}", lost)
        trace = run_shell("true", "docker", "--retries", "0", expect=3)
        wait_for(lambda: any(state_dir("unremoved").iterdir()))
    assert "the engine no longer answers" in trace["status_reason"] and trace["wall_s"] > 0
    (left,) = containers()
    run_shell("true", "docker")
    assert left["Id"] not in [container["Id"] for container in containers()]


def test_hanging_tests_are_the_agents(nap):
    shutil.copytree(ROOT / "tasks/sample-001", "tasks/hangs")
    manifest = Path("tasks/hangs/task.toml")
    manifest.write_text(manifest.read_text().replace("[tests]", "[tests]\ntimeout_s = 2"))
    trace = run_shell(f"echo 'import os; os.system(\"sleep {nap}\")' >> stats.py", "host", task="hangs")
    assert (trace["verdict"], trace["verdict_reason"]) == ("fail", "the tests did not end within 2 s")


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", EVERY_SANDBOX)
def test_ctrl_c_keeps_the_usage_so_far(sandbox, nap):
    with ScriptedModel(Script(["true", f"sleep {nap}"])) as model:
        Path("harness.toml").write_text(f'[tiers.minimal]\nbase_url = "{model.base_url("openai-chat")}"')
        command = ["harness", "run", "sample-001", "--tier", "minimal", "--sandbox", sandbox, "--repeats", "3"]
        with subprocess.Popen(command) as process:
            wait_for(lambda: running(nap))
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
    (path,) = Path("traces").rglob("public_trace.json")
    trace = json.loads(path.read_text())
    assert (trace["status"], trace["verdict"], len(trace["calls"])) == ("infra_error", None, 2)
    assert trace["usage"]["output"] == model.total().output
    assert sandbox != "docker" or not containers()
