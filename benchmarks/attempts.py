"""Warm attempts as whole processes: the harness, the floor and Harbor, taking turns.

    python benchmarks/attempts.py [--rounds 5] [--no-peers]

It needs Docker, bubblewrap, and a HARNESS_BASE_IMAGE with git and pytest. The peers are installed once, into the
harness's cache, with micromamba (Python 3.12 and Compose) and pip.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.system.files import built_once
from harness.system.folders import bundled, cache_dir

HARNESS = str(Path(sys.executable).with_name("harness"))
IMAGE = "joule-harness-benchmark"
TESTS = "python3 -m pytest -q tests/test_stats.py"
OFFLINE = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
ENV = {name: os.environ[name] for name in os.environ if name in ("PATH", "HOME", "DOCKER_HOST") or "HARNESS_" in name}
ENV |= {"HARBOR_TELEMETRY": "0", "HF_HUB_OFFLINE": "1"} | {f"LITELLM_LOCAL_{name}": "True" for name in OFFLINE}


def call(*command, env=ENV):
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install_peers(folder):
    call(
        "micromamba",
        "create",
        "-y",
        "-p",
        folder / "conda",
        "-c",
        "conda-forge",
        "python=3.12",
        "docker-compose",
        env=None,
    )
    for name, version in (("harbor", "0.26.0"), ("swebench", "5.0.2")):
        call(folder / "conda/bin/python", "-m", "venv", folder / name)
        call(folder / name / "bin/pip", "install", f"{name}=={version}", env=None)
    (folder / "docker/cli-plugins").mkdir(parents=True)
    (folder / "docker/cli-plugins/docker-compose").symlink_to(folder / "conda/bin/docker-compose")


def lay_out():
    """sample-001 in each tool's own form, and a copy of it with 50,000 more files."""
    sample = bundled("tasks") / "sample-001"
    container = call("docker", "create", "--network=none", os.environ["HARNESS_BASE_IMAGE"], "true").strip()
    call("docker", "cp", sample / "repo", f"{container}:/app")
    call("docker", "cp", sample / "fix.patch", f"{container}:/fix.patch")
    call("docker", "commit", "-c", "WORKDIR /app", container, IMAGE)
    call("docker", "rm", container)
    harbor_task = {
        "instruction.md": (sample / "issue.md").read_text(),
        "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
        "environment/docker-compose.yaml": (
            "services:\n  main:\n    network_mode: none\n    pull_policy: never\n    stop_grace_period: 0s\n"
        ),
        "solution/solve.sh": "#!/bin/bash\ncd /app && git apply /fix.patch\n",
        "tests/test.sh": f"#!/bin/bash\ncd /app && {TESTS}\necho $(($? == 0)) > /logs/verifier/reward.txt\n",
    }
    for name, text in harbor_task.items():
        Path("harbor-task", name).parent.mkdir(parents=True, exist_ok=True)
        Path("harbor-task", name).write_text(text)

    # From a commit, as a large repository's task would be.
    shutil.copytree(sample / "repo", "large")
    for number in range(50_000):
        path = Path(f"large/lib/{number // 1000}/{number // 20}/module_{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 40)
    git = ["git", "-C", "large", "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost", "-c", "gc.auto=0"]
    dated = ENV | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    for step in (["init"], ["add", "-A"], ["commit", "-qm", "before"]):
        call(*git, *step, env=dated)
    shutil.copytree(sample, "tasks/large", ignore=shutil.ignore_patterns("repo"))
    source = f'repo = "{Path("large").resolve()}"\nbase_commit = "{call(*git, "rev-parse", "HEAD").strip()}"\n'
    Path("tasks/large/task.toml").write_text(source + (sample / "task.toml").read_text())


def floor(count):
    bare = ("docker", "run", "--rm", "--network", "none", IMAGE, "sh", "-c", f"git apply /fix.patch && {TESTS}")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: call(*bare), range(count)))


def ours(count, sandbox="docker", task="sample-001"):
    options = ("--tier", "reference", "--sandbox", sandbox, "--repeats", count, "--jobs", 2, "--json")
    verdicts = [trace["verdict"] for trace in json.loads(call(HARNESS, "run", task, *options))["attempts"]]
    assert verdicts == ["pass"] * count, verdicts


def harbor(peers, count):
    jobs = tempfile.mkdtemp(dir=".")
    options = ("-p", "harbor-task", "-a", "oracle", "-k", count, "-n", 2, "-o", jobs, "-q", "--no-delete")
    call(peers / "harbor/bin/harbor", "run", *options, env=ENV | {"DOCKER_CONFIG": str(peers / "docker")})
    rewards = [path.read_text().strip() for path in Path(jobs).rglob("reward.txt")]
    assert rewards == ["1"] * count, rewards


def timed(case):
    """Wall seconds, and CPU seconds of the client and its children. The engine's and containers' are left out."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    case()
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(title, cases, rounds):
    samples = [[timed(case) for case in cases.values()] for _ in range(rounds + 1)][1:]  # the first warms up
    medians = [[statistics.median(figure) for figure in zip(*runs, strict=True)] for runs in zip(*samples, strict=True)]
    print(f"\n{title}")
    for name, (wall, cpu) in zip(cases, medians, strict=True):
        print(f"  {name:34}{wall:7.3f} s {wall / medians[0][0]:6.2f}×   CPU {cpu:6.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peers = None if options.no_peers else built_once(cache_dir() / "benchmark-peers", install_peers)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        lay_out()
        for count, title in ((1, "1 attempt"), (20, "20 attempts, 2 at a time")):
            cases = {
                "floor": lambda n=count: floor(n),
                "harness, Docker": lambda n=count: ours(n),
                "harness, bubblewrap": lambda n=count: ours(n, "bubblewrap"),
            }
            if count == 1:
                cases["harness, Docker, 50,000 files"] = lambda: ours(1, task="large")
            if peers:
                cases["Harbor, with no stop wait"] = lambda n=count: harbor(peers, n)
            compare(title, cases, options.rounds if count == 1 else max(1, options.rounds // 2))
        programs = [*([peers / "swebench/bin/swebench", peers / "harbor/bin/harbor"] if peers else []), Path(HARNESS)]
        compare("--help", {path.name: lambda path=path: call(path, "--help") for path in programs}, options.rounds * 3)
    call("docker", "rmi", IMAGE)


if __name__ == "__main__":
    main()
