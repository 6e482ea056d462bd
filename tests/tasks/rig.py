"""Repositories that tests write, and a stand-in for GitHub's API."""

import json
import os
import subprocess
import threading
import tomllib
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support import harness

# On the host, tests find this environment's pytest and need no set-up.
QUICK = ("--setup", "", "--sandbox", "host")
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return sum([a, b], start=0)  # of both\n"
OLD_TESTS = "from calc import add\n\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
NEW_TESTS = OLD_TESTS + "\n\ndef test_sum():\n    assert add(1, 2) == 3\n"


class Repo:
    """Its dates are fixed, so its commits are the same in every run and their environments stay cached."""

    def __init__(self, path):
        self.path, self.now = path, datetime(2026, 5, 1, tzinfo=UTC)
        path.mkdir()
        self.git("init", "-b", "main")

    def git(self, *args):
        self.now += timedelta(hours=1)
        who = {"NAME": "a", "EMAIL": "a@localhost", "DATE": self.now.isoformat()}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        done = subprocess.run(["git", *args], cwd=self.path, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def with_fix(self, tests=NEW_TESTS, message="Fix add (#7)"):
        self.commit("Start", {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS})
        return self.commit(message, {"calc.py": FIXED, "tests/test_calc.py": tests})

    def add(self, *options, name="t", commit="HEAD", **expectations):
        return harness("task", "add", name, "--repo", self.path, "--commit", commit, *options, **expectations)

    def stand_in_for(self, address):
        with open(os.environ["GIT_CONFIG_GLOBAL"], "a") as config:
            config.write(f'[url "{self.path}"]\n\tinsteadOf = {address}\n')


class FakeGitHub(ThreadingHTTPServer):
    """`answers` holds JSON by path. A list comes two items a page. `refusals` are sent first."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.refusals, self.seen = {}, [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def pull(self, repo, merged, commits, number=7, name="acme/calc", **fields):
        def entry(commit):
            date, message = repo.git("log", "-1", "--format=%aI%n%B", commit).split("\n", 1)
            return {"sha": commit, "commit": {"author": {"date": date.replace("+00:00", "Z")}, "message": message}}

        repo.stand_in_for(f"https://github.com/{name}")
        pull = {
            "html_url": f"https://github.com/{name}/pull/{number}",
            "title": "Use sum in add",
            "body": None,
            "labels": [],
            "created_at": "2026-05-01T00:00:00Z",
            "merged_at": "2026-05-02T00:00:00Z",
            "merged": True,
            "merge_commit_sha": merged,
            "commits": len(commits),
        } | fields
        self.answers[f"/repos/{name}/pulls/{number}"] = pull
        self.answers[f"/repos/{name}/pulls/{number}/commits"] = list(map(entry, commits))
        self.answers[f"/repos/{name}/commits/{merged}/pulls"] = [pull]
        return pull["html_url"]

    def issue(self, number, body, name="acme/calc", **fields):
        issue = {"id": number, "title": "add(1, 2) gives -1", "body": body, "created_at": "2026-04-20T10:00:00Z"}
        self.answers[f"/repos/{name}/issues/{number}"] = issue | fields


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.seen.append((path, self.headers.get("Authorization")))
        status, headers, body = 200, {}, server.answers.get(path)
        if server.refusals:
            status, headers, body = server.refusals.pop(0)
        elif body is None:
            status, body = 404, {"message": "Not Found"}
        elif isinstance(body, list):
            page = int(query.removeprefix("page=")) if query.startswith("page=") else 1
            if len(body) > 2 * page:
                headers = {"Link": f'<{server.url}{path}?page={page + 1}>; rel="next"'}
            body = body[2 * page - 2 : 2 * page]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def manifest(name="t"):
    return tomllib.loads(Path("tasks", name, "task.toml").read_text())


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def attempt(name, tier, *options):
    """The trace of a new attempt."""
    before = set(Path().glob("traces/**/public_trace.json"))
    harness("run", name, "--tier", tier, *options)
    (path,) = set(Path().glob("traces/**/public_trace.json")) - before
    return json.loads(path.read_text())
