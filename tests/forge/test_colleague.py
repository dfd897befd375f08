"""What people do on a pull request stands, and Greenline acts only on what they ask for."""

import os
import subprocess
from unittest import mock

import pytest

from greenline.client.config import load_settings
from greenline.errors import Refusal
from greenline.forge.remote import GitRemote
from greenline.git.repository import Repository
from tests.forge.test_pull_request import cloned, hosted, issue, run
from tests.project import BRANCH, Project, makes

# It changes a file only for a `write: WORD`, and otherwise answers.
POLITE = r"""
word=$(grep -o 'write: [a-z]*' | tail -1 | cut -c8-); file=$GREENLINE_FEATURE.txt
if [ -n "$word" ] || [ ! -f $file ]; then echo "${word:-done}" > $file
else echo 'Glad to help' > "$GREENLINE_MESSAGE_FILE"; fi
"""


def opened(project, host, *names, **flags):
    hosted(project, host, [makes(name) for name in names])
    return host.seen(run(project, host, **flags)[0].head.commit)


def colleague(project, host, name="colleague"):
    clone = cloned(project, host, name)
    clone.git("fetch", "-q", host.owners_address, BRANCH)
    clone.git("checkout", "-q", "-b", "theirs", "FETCH_HEAD")
    return clone


def remote_of(project, host):
    with mock.patch.dict(os.environ, {host.variable: host.token}):
        return GitRemote(Repository(project.root), load_settings(project.root, {}), print)


def test_an_approval_covers_only_what_the_request_showed_when_it_was_written(project, github):
    test = (
        "import unittest, tax\nclass T(unittest.TestCase):\n    def test_rate(self):\n        assert tax.rate == 19\n"
    )
    project.commit({"tax.py": "rate = 19\n", "tests/test_tax.py": test})
    agent = """rate=20; grep -q 'Think again' && rate=0; touch $GREENLINE_FEATURE.txt
    [ $GREENLINE_FEATURE = B ] || exit 0
    echo "rate = $rate" > tax.py; sed -i -E "s/== [0-9]+/== $rate/" tests/test_tax.py"""
    flags = {"agent_cmd": agent, "check": "python3 -m unittest tests/test_tax.py"}
    pull = opened(project, github, "A", "B", **flags)
    assert "== 20" in pull["body"]
    github.comment(pull, "/greenline reject B Think again")
    update = type(remote_of(project, github).forge).update

    def approving_first(*args):
        github.comment(pull, "/greenline approve B")
        update(*args)

    with mock.patch("greenline.forge.github.GitHub.update", approving_first):
        run(project, github, **flags)
    run(project, github, **flags)
    assert project.show("tax.py") == "rate = 19" and "was not shown when you wrote" in github.replies(pull)[-1]
    github.comment(pull, "/greenline approve B")
    run(project, github, **flags)
    assert project.show("tax.py") == "rate = 0"


def test_a_review_is_read_as_a_whole_and_praise_costs_one_turn(project, host):
    pull = opened(project, host, "A", "B", "C")
    host.dismiss(pull, host.review(pull, "REQUEST_CHANGES", "In C.txt write: wrong", [("C.txt", 1, "write: wrong")]))
    host.review(pull, "COMMENT", "In B.txt, please write: better")
    host.review(pull, "COMMENT", "Hm, I wonder.")
    host.review(pull, "APPROVED", "Looks good.", [("A.txt", 1, "Nice, thanks!")])
    view, turns = run(project, host, agent_cmd=POLITE)
    assert ([project.show(f"{name}.txt") for name in "ABC"], turns, view.exit_code) == (
        ["done", "better", "done"],
        2,
        0,
    )
    replies = "\n".join(host.replies(pull))
    assert replies.count("<!--") == 3 and "Glad to help" in replies and "cannot tell which feature" in replies
    assert run(project, host, agent_cmd=POLITE)[1] == 0


def test_a_reply_brings_its_thread_and_range_and_a_resolved_thread_asks_for_nothing(project, github):
    pull = opened(project, github, "A", "B")
    first = github.line_comment(pull, "A.txt", 1, "```suggestion\nwrite: fine\n```", "stranger", original_start_line=1)
    github.line_comment(pull, "A.txt", 1, "Yes, fix this", in_reply_to_id=first["id"], original_start_line=1)
    github.line_comment(pull, "B.txt", 1, "write: never", "stranger")
    github.resolve(github.line_comment(pull, "B.txt", 1, "write: never"))
    view, turns = run(project, github)
    assert (project.show("A.txt"), project.show("B.txt"), turns) == ("fine", "done", 1)
    assert "lines 1 to 1: Yes, fix this" in view.project.orders[-1].comment


def test_a_round_gets_one_comment_beside_its_threads_and_a_question_says_how_to_answer(project, host):
    pull = opened(project, host, "A", "B")
    lines = [("A.txt", 1, "Good name!"), ("A.txt", 1, "write: more")]
    host.review(pull, "REQUEST_CHANGES", "Close.", lines)
    host.review(pull, "REQUEST_CHANGES", "In B.txt write: ask")  # Gitea now marks the first as dismissed
    view, _ = run(project, host)
    *in_threads, whole = sorted(host.replies(pull), key=lambda reply: "the review" in reply)
    assert project.show("A.txt") == "more" and "Answer with `/greenline retry B TEXT`" in whole
    subject = project.git("log", "-1", "--format=%s", view.progress["A"].commit)
    assert (whole.count("`A` is verified"), whole.count(subject)) == (1, 1)
    if host.variable == "GITEA_TOKEN":
        assert (in_threads, whole.count("[`A.txt:1`]")) == ([], 2)
    else:
        assert [reply.partition("\n\n")[2][:15] for reply in in_threads] == ["`A` is verified"] * 2


def test_on_gitea_a_resolved_thread_does_not_silence_the_line_that_replaced_its_own(project, gitea):
    pull = opened(project, gitea, "A")
    gitea.resolve(gitea.line_comment(pull, "A.txt", 1, "write: never"))
    other = colleague(project, gitea).commit({"A.txt": "theirs\n"})
    other.git("push", "-q", gitea.owners_address, f"HEAD:{BRANCH}")
    pull = gitea.seen(other.git("rev-parse", "HEAD"))
    gitea.line_comment(pull, "A.txt", 1, "write: this")
    gitea.resolve(gitea.line_comment(pull, "A.txt", 1, "write: not this"))
    forge = remote_of(project, gitea).forge
    standing = [each.body for each in forge.comments(forge.request(pull["number"])) if each.line and not each.withdrawn]
    assert standing == ["write: this"]


def test_the_log_of_a_failed_job_of_giteas_actions_is_read(project, gitea):
    workflow = "name: CI\non: push\njobs:\n  lint:\n    runs-on: any\n    steps:\n      - run: make lint\n"
    hosted(project.commit({".gitea/workflows/ci.yml": workflow}), gitea)
    gitea.fail_job("A.txt: the line is too long")
    gitea.token = gitea.owners_token  # before 1.26, Gitea lists its runs to no one else
    [check] = remote_of(project, gitea).forge.checks(project.git("rev-parse", "main"))
    assert (check.name, check.failed) == ("CI / lint", True) and "A.txt: the line is too long" in check.read_log()


def test_a_commit_that_a_colleague_pushes_stays_and_a_feature_that_they_force_out_stays_out(project, host):
    opened(project, host, "A", "B", workers=1)
    other = colleague(project, host).commit({"theirs.txt": ""})
    other.git("push", "-q", host.owners_address, f"HEAD:{BRANCH}")
    host.comment(host.seen(other.git("rev-parse", "HEAD")), "/greenline revise A write: more")
    host.seen(run(project, host)[0].head.commit)
    assert project.show("A.txt") == "more" and "theirs.txt" in project.files()

    other.git("reset", "-q", "--hard", other.git("log", "-1", "--format=%H", "--", "A.txt"))
    other.git("push", "-qf", host.owners_address, f"HEAD:{BRANCH}")
    host.seen(other.git("rev-parse", "HEAD"))
    view, turns = run(project, host)
    assert (turns, view.features["B"].dropped, project.show("A.txt")) == (0, True, "done")
    assert {"B.txt", "theirs.txt"}.isdisjoint(project.files(host.seen(view.head.commit)["head"]["sha"]))


def test_a_feature_that_is_rebased_out_is_dropped_and_the_others_still_hear_reviews(project, github):
    opened(project, github, "A", "B", "C", workers=1)
    other = colleague(project, github)
    commit = other.git("log", "-1", "--format=%H", "--", "B.txt")
    other.git("rebase", "-q", "--onto", f"{commit}~", commit)
    other.git("push", "-qf", github.owners_address, f"HEAD:{BRANCH}")
    github.review(github.seen(other.git("rev-parse", "HEAD")), "APPROVED", "Fine now.", [("C.txt", 1, "write: more")])
    view, turns = run(project, github)
    pull = github.seen(view.head.commit)
    assert (turns, view.features["B"].dropped, project.show("C.txt"), view.exit_code) == (1, True, "more", 0)
    assert "B.txt" not in project.files() and "B works" not in pull["title"]


def test_a_commit_that_was_forced_out_of_the_base_never_comes_back(project, github):
    hosted(project, github, [makes("A")]).commit({"dump.csv": "a mistake\n"})
    project.git("push", "-q", github.owners_address, "main")
    run(project, github)
    project.git("push", "-qf", github.owners_address, "main~:refs/heads/main")
    with pytest.raises(Refusal, match="your branch would bring that back"):
        run(project, github)
    project.git("reset", "-q", "--hard", "main~")
    view, turns = run(project, github)
    files = project.files(github.seen(view.head.commit)["head"]["sha"])
    assert (turns, "dump.csv" in files, "A.txt" in files) == (0, False, True)


def test_the_features_of_a_closed_request_are_offered_again_only_after_a_retry(project, host):
    host.change(opened(project, host, "A"), state="closed")
    for each in (project, cloned(project, host, "fresh")):
        view, turns = run(each, host)
        assert (turns, view.features["A"].dropped, len(host.pulls())) == (0, True, 1)
    project.order("retry", "A")
    assert (run(project, host)[1], len(host.pulls())) == (1, 2)


def test_the_title_follows_the_work_until_a_person_sets_it_and_their_notes_stay(project, github):
    hosted(project, github, [makes("A", behavior="A works, write: ask"), makes("B", behavior="B works, write: b")])
    pull = github.seen(run(project, github, commit_pattern="feat({id}): {subject}")[0].head.commit)
    assert pull["title"].startswith("feat(B): ")
    inside = pull["body"].replace("People with", "- [ ] Ask legal\r\nPeople with")
    github.change(pull, body=f"Migrate first. Closes #41\r\n\r\n{inside}\r\nThanks")
    github.comment(pull, "/greenline retry A write: yes")
    run(project, github, commit_pattern="feat({id}): {subject}")
    assert pull["title"].startswith("feat(A,B): ")
    github.change(pull, title="Mine")
    run(project, github)
    assert pull["body"].startswith("Migrate first. Closes #41") and pull["body"].endswith("Thanks")
    assert (pull["title"], pull["body"].count("Ask legal"), pull["body"].count("People with")) == ("Mine", 1, 1)


def test_a_fine_grained_token_repairs_only_what_the_work_broke(project, github):
    github.fine_grained = True
    pull, base = opened(project, github, "A"), project.git("rev-parse", "main")
    github.fail(base, "", "audit")
    github.fail(pull["head"]["sha"], "A.txt must write: audited", "audit")
    github.fail(pull["head"]["sha"], "The title must write: titled", "title")
    assert (run(project, github)[1], github.replies(pull)[0].count("is left alone")) == (0, 2)
    github.fail(base, "", conclusion="success")
    github.fail(pull["head"]["sha"], "write: mended")
    assert (run(project, github)[1], project.show("A.txt"), len(github.replies(pull))) == (1, "mended", 2)
    github.may_read_actions = False
    github.comment(pull, "/greenline revise A write: anyway")
    assert (run(project, github)[1], project.show("A.txt")) == (1, "anyway")


def test_a_request_against_another_branch_says_that_its_issues_may_stay_open(project, github):
    hosted(project, github).git("checkout", "-q", "-b", "release")
    project.git("push", "-q", github.owners_address, "release")
    issue(github, 1)
    pull = github.seen(run(project, github, "greenline")[0].head.commit)
    assert pull["base"]["ref"] == "release" and "close these by hand" in pull["body"]


def test_a_comment_that_starts_a_new_page_is_seen(project, github):
    pull, forge = opened(project, github, "A"), remote_of(project, github).forge
    request = forge.request(pull["number"])
    for count in range(1, 6):
        github.comment(pull, "A word")
        assert len(forge.comments(request)) == count


def test_a_missing_right_is_found_before_anything_is_built(project, github):
    hosted(project, github, [makes("A", behavior="Cache the packages in the CI")])
    github.scopes = "repo"
    with pytest.raises(Refusal, match="scope `workflow`"):
        run(project, github)
    github.may_open = False
    with pytest.raises(Refusal, match="write contents and pull requests"):
        run(project, github)
    assert project.git("branch", "--list", BRANCH) == ""


def test_the_token_for_github_com_goes_to_no_other_server(project, github):
    hosted(project, github)
    github.variable = "GH_TOKEN"
    with pytest.raises(Refusal, match="Set GH_ENTERPRISE_TOKEN"):
        remote_of(project, github)


def test_work_from_a_fork_is_offered_to_the_original(project, gitea):
    hosted(project, gitea, [makes("A")])
    fork = gitea.fork()
    with pytest.raises(Refusal, match="nothing can be pushed to origin"):
        run(project, gitea)
    project.git("remote", "rename", "origin", "upstream")
    project.git("remote", "add", "origin", fork)
    pull = gitea.seen(run(project, gitea)[0].head.commit)
    gitea.comment(pull, "/greenline revise A write: hello")
    gitea.seen(run(project, gitea)[0].head.commit)
    assert (pull["head"]["repo"]["owner"]["login"], project.show("A.txt"), len(gitea.pulls())) == ("bot", "hello", 1)


def test_a_blobless_clone_joins_a_moved_base_in_a_commit_signed_by_the_user(project, github, tmp_path):
    hosted(project, github, [makes("A")])
    project.git("-C", github.owners_address, "config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", f"file://{github.owners_address}", str(tmp_path / "partial"))
    partial = Project(tmp_path / "partial")
    partial.git("remote", "set-url", "origin", address := project.git("config", "remote.origin.url"))
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    config = {"gpg.format": "ssh", "user.signingkey": str(tmp_path / "key"), "commit.gpgsign": "true"}
    for name, value in {**config, f"url.file://{github.owners_address}.insteadOf": address}.items():
        partial.git("config", name, value)
    partial.commit({"mine.txt": "mine\n"})
    project.commit({"moved.txt": "new words\n"}).git("push", "-q", github.owners_address, "main")
    assert run(partial, github)[0].exit_code == 0
    merge = partial.git("cat-file", "commit", partial.git("rev-list", "--merges", BRANCH))
    assert "gpgsig" in merge and partial.git("config", "user.email") in merge
