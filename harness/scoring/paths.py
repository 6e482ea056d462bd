"""Which part a file plays in a repository, judged by its path."""

import re

_TEST_MODULE = re.compile(r"(^|/)(test_[^/]*\.py|tests?\.py|[^/]*_test\.\w+|[^/]*[.-](test|spec)\.[cm]?[jt]sx?)$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|testdata|e2e)/|^(spec|testing)/")
_TEST_CONFIG = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|(site|user)customize\.py"
    r"|package\.json|\.npmrc|\.babelrc|\.mocharc\.\w+|(jest|vitest|vite|babel)\.(config|setup|workspace)\.\w+)$"
)
_PROSE = re.compile(
    r"\.(md|mdx|rst|adoc)$|^(docs?|changelog\.d|\.changeset|\.github)/"
    r"|(^|/)(CHANGE(S|LOG)|NEWS|HISTORY|AUTHORS|README|LICEN[CS]E)(\.txt)?$"
)


def is_test_module(path: str) -> bool:
    """Named as test runners expect, unlike a helper or a fixture."""
    return bool(_TEST_MODULE.search(path))


def is_test(path: str) -> bool:
    return is_test_module(path) or bool(_TEST_FOLDER.search(path))


def is_test_config(path: str) -> bool:
    """A file that a test runner reads or runs unasked."""
    return bool(_TEST_CONFIG.search(path))


def is_source(path: str) -> bool:
    return not (is_test(path) or _PROSE.search(path))
