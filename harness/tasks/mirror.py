"""The harness's own store of a repository: the commits that tasks need, and no history."""

from pathlib import Path

from harness.records.errors import InfraError, InputError
from harness.system.files import built_once, cache_key
from harness.system.folders import cache_dir
from harness.system.git import GitError, git, git_as_user, init

_NO_SUCH_COMMIT = ("not our ref", "couldn't find remote ref", "unadvertised object", "no such remote ref")


def mirror(repo: str) -> Path:
    return built_once(cache_dir("mirrors") / cache_key(repo), init)


def fetch(repo: str, commit: str) -> Path:
    """The mirror, once it holds `commit` and its tree."""
    from filelock import FileLock

    git_dir = mirror(repo)
    ref = f"refs/kept/{commit}"
    with FileLock(f"{git_dir}.lock"):
        if not git(git_dir, "rev-parse", "-q", "--verify", ref, ok=(0, 1)):
            try:
                git_as_user(
                    f"--git-dir={git_dir}", "fetch", "-q", "--depth=1", "--no-tags", "--", repo, f"{commit}:{ref}"
                )
            except GitError as error:
                if any(sign in str(error) for sign in _NO_SUCH_COMMIT):
                    raise InputError(f"{repo} has no commit {commit}.") from error
                raise InfraError(f"Could not reach {repo}: {str(error).splitlines()[0]}") from error
    return git_dir
