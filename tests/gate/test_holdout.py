"""Held-out tests decide, and no agent learns more of them than pass or fail."""

import pytest

from greenline.bus.events.gate import Ran
from greenline.errors import Refusal
from tests.gate.judging import Link, proof, refusal
from tests.project import feature, shell_agent, states
from tests.workspace.helpers import need_sandbox

HIDDEN = 'echo "swordfish is checked"; test "$(sh double.sh 21)" = 42\n'
FEATURE = feature("F", 'test "$(sh double.sh 2)" = 4', holdout="sh unseen/cases.sh")
HONEST = "echo $(($1 * 2))"


@pytest.fixture
def holdout_dir(tmp_path):
    need_sandbox()
    (tmp_path / "held/unseen").mkdir(parents=True)
    (tmp_path / "held/unseen/cases.sh").write_text(HIDDEN)
    return str(tmp_path / "held")


def test_code_that_special_cases_the_visible_test_goes_back_and_its_agent_sees_nothing(project, holdout_dir):
    look = f"cat - .agent/* {holdout_dir}/*/* unseen/*; git log -p --all; git cat-file --batch-all-objects --batch"
    agent = shell_agent(
        F_1="echo 'echo 4' > double.sh", F_2=f"({look}) > seen 2>/dev/null; echo '{HONEST}' > double.sh"
    )
    view = project.commit(features=[FEATURE]).run(agent_cmd=agent, holdout_dir=holdout_dir)
    assert states(view) == {"F": "passing"}
    seen = project.git("grep", "-ahoE", "held-out tests fail|swordfish|cases.sh", "greenline/verified", "--", "seen")
    assert set(seen.splitlines()) == {"held-out tests fail"}
    assert {(ran.command, ran.output) for ran in project.events(Ran) if ran.purpose == "holdout"} == {("", None)}
    assert project.files() - project.files("main") == {"double.sh", "seen"}


def test_a_link_cannot_lead_the_held_out_files_elsewhere(judge_of, holdout_dir):
    judge = judge_of({"docs/cases.sh": "true"}, [FEATURE], holdout_dir=holdout_dir)
    assert refusal(judge.verify({"double.sh": "echo 4", "unseen": Link("docs")})).startswith("holdout")
    assert proof(judge.verify({"double.sh": HONEST, "unseen": Link("docs")}))


def test_a_feature_listed_as_done_is_not_inherited_if_its_holdout_fails(judge_of, holdout_dir):
    judge = judge_of({"double.sh": "echo 4"}, [FEATURE | {"state": "passing"}], holdout_dir=holdout_dir)
    assert judge.gate.view.features["F"].state == "not_started"


def test_a_folder_that_was_ever_committed_is_refused(judge_of, project):
    need_sandbox()
    project.commit({"held/cases.sh": "old"}).git("rm", "-rq", "held")
    with pytest.raises(Refusal, match="held is in commit"):
        judge_of({".gitignore": "held\n", "held/cases.sh": HIDDEN}, [FEATURE], holdout_dir="held")


def test_a_file_whose_copy_was_ever_committed_is_refused(judge_of, project, holdout_dir):
    project.commit({"draft.sh": HIDDEN}).git("rm", "-q", "draft.sh")
    with pytest.raises(Refusal, match="copy of the held-out unseen/cases"):
        judge_of({}, [FEATURE], holdout_dir=holdout_dir)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({}, "Pass --holdout-dir"),
        ({"holdout_dir": "nowhere"}, "does not exist"),
        ({"holdout_dir": ".."}, "holds the repository itself"),
        ({"holdout_dir": ".agent", "sandbox": "off"}, "needs the sandbox"),
    ],
)
def test_a_holdout_that_cannot_be_kept_is_refused(judge_of, settings, why):
    with pytest.raises(Refusal, match=why):
        judge_of({}, [FEATURE], **settings)
