"""The Index's own example, end to end, against stand-ins for GitHub, the repository and Dropstone's CLI."""

import pytest

from harness.scripted.script import Script
from tests.agents.test_reported import TOKEN, login, program, stand_in  # noqa: F401
from tests.tasks.rig import attempt


@pytest.mark.slow
@pytest.mark.docker
def test_joule_004_runs_on_the_tier_fast(repo, github, stand_in):  # noqa: F811
    files = [f"bundler/src/{number}.ts" for number in range(8)]
    repo.commit("Start", dict.fromkeys(files, "old\n"))
    merged = repo.commit("Change the bundler (#5340)", dict.fromkeys(files, "new\n"))
    github.pull(repo, merged, [merged], 5340, "common-voice/common-voice")
    with stand_in(
        Script(["cd bundler/src && sed -i s/old/new/ 0.ts 1.ts 2.ts && touch a.ts b.ts"], key=TOKEN)
    ) as model:
        trace = attempt("joule-004", "fast")
    assert (trace["status"], trace["verdict"], trace["task"]["fix_commit"]) == ("completed", "unjudged", merged)
    assert (trace["attention"]["precision"], trace["attention"]["recall"]) == (0.6, 0.375)
    assert trace["usage"]["output"] == model.total().output
    assert trace["usd"] > 0 and trace["joule_score"] > 0
