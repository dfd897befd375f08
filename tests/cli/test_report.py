"""`report`, on batches that really ran."""

import asyncio
import json
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from greenline.bus.dossier import Dossier
from greenline.bus.events.calls import CallSettled, Miss
from greenline.bus.events.gate import Ran
from greenline.bus.events.task import Noted, TaskDone
from greenline.cli.reports.markup import code, table_row, text
from greenline.cli.text import abridged
from greenline.models.usage import Usage
from tests.project import BRANCH, TOUCH, makes, shell_agent

HOSTILE = "<script>x</script> | ![i](http://h/i.png) **b** `c` @team fixes #1 \x1b[2J \uffff ]]>"
RENDER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def ran(project):
    features = [makes("A") | {"behavior": HOSTILE}, makes("B"), makes("C", depends_on=["B"])]
    project.commit(features=[*features, {"id": "D", "behavior": "Old", "state": "passing"}])
    project.view = project.run(agent_cmd=shell_agent(A=TOUCH, B="touch wrong.txt"), max_fixes=0)
    return project


def add(project, kind, **fields):
    asyncio.run(project.publish(lambda batch: kind(batch=batch, **fields)))


def add_call(project, name, cached, saved, miss=None):
    usage = Usage(input_tokens=1000, cached_tokens=cached, output_tokens=10, cost_usd=0.25)
    made = {"feature": "A", "role": "reviewer", "provider": "p", "model": "m", "seconds": 1}
    add(project, CallSettled, call=name, usage=usage, saved_usd=saved, miss=miss, **made)


def test_each_format_tells_what_landed_and_what_did_not(ran):
    add(ran, Noted, feature="A", text=HOSTILE)
    add_call(ran, "1", 0, -0.1, Miss(cause="prefix_changed", where="the tools"))
    add_call(ran, "2", 800, 0.6)
    add(ran, TaskDone, task="t", feature="A", outcome="pass", dossier=Dossier(data={"scores": {"total": 0.8}}))
    evidence = ran.view.features["A"].evidence

    markdown = ran.cli("report").stdout
    for words in (
        "## Greenline: 1 of 4 passing, 1 blocked, 1 not started, 1 unverified",
        "**Completion rate:** 50%",
        f"{evidence[:7]}: exit code only, red before, green after; `test -f A.txt`: exit 0",
        "`refs/greenline/blocked/B`",
        "- **C**: C works\n  - waits for B (blocked)",
        "| reviewer | p:m | 2 | 2.0k | 40% | 20 | $0.50 |",
        "| A | reviewer | prefix changed in the tools | 1 |",
        "| A | - | - | - | 0.80 | - |",
        "| A | 1 | +1 -0 |",
        "### Backlog",
    ):
        assert words in markdown
    assert markdown.index("### Backlog") < markdown.index("<details>") < markdown.index("### Cost")
    html = RENDER.render(markdown)
    assert not [mark for mark in ("<script", "<img", "<a ", "<strong>b", "\x1b") if mark in html]

    report = json.loads(ran.cli("report", "--json").stdout)
    assert report["features"] == ran.view.summary()["features"]
    assert (report["completion_rate"], report["backlog"]) == (0.5, [{"feature": "A", "text": HOSTILE}])
    assert [(miss["cause"], miss["role"]) for miss in report["cache"]["misses"]] == [("prefix_changed", "reviewer")]
    assert report["runs"] == Counter(each.purpose for each in ran.events(Ran)) != {}
    assert f"**Test runs:** {len(ran.events(Ran))}," in markdown
    assert report["results"]["A"]["commit"].startswith(evidence.partition(":")[0])

    assert ran.cli("report", "-o", "out/report.xml").stdout == ""
    suite = ElementTree.parse(ran.root / "out/report.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    assert [case[0].tag for case in cases.values()] == ["system-out", "failure", "skipped", "skipped"]
    assert cases["B"][0].text == ran.view.features["B"].blocker
    assert "<script>x</script>" in cases["A"][0].text and evidence in cases["A"][0].text


def test_the_money_that_the_cache_saved_is_summed_and_never_guessed(project):
    project.commit(features=[makes("A", state="blocked")]).run(agent_cmd=TOUCH)
    add_call(project, "1", 0, -0.1)
    add_call(project, "2", 800, 0.6)
    assert "40% of the input came from the cache. That saved $0.50." in project.cli("report").stdout
    add_call(project, "3", 800, None)
    assert json.loads(project.cli("report", "--format", "json").stdout)["cache"]["saved_usd"] is None


def test_a_long_report_is_cut_to_fit_a_pull_request(project):
    features = [makes(f"F{n}", state="blocked", blocker="no " * 150) for n in range(200)]
    project.commit(features=features).run(agent_cmd=TOUCH)
    markdown = project.cli("report").stdout
    assert 40_000 < len(markdown) < 65_536 and "more rows are left out" in markdown


@pytest.mark.parametrize(
    "words",
    [
        "a|b\\|c",
        "`x` ``y`` \\`",
        "_a_ b_c *d* ~~e~~",
        "[a](b) <i> &amp; $x$",
        "@a@b #1#2",
        "\\@a `@b` \\",
        "www.a.b/_c_",
        "# a",
        "1. a",
        "--- ",
        '(f(*a)), `b`\'s "<!x>" ``` `',
    ],
)
def test_markdown_shows_text_as_it_was_written(words):
    def letters(text):
        return text.replace(" ", "").replace("`", "")

    for written in (text(words), code(words)):
        for document in (f"| h |\n|---|\n{table_row([written])}", f"- {written}"):
            tokens = RENDER.parse(document)
            [*_, inline] = [token for token in tokens if token.type == "inline"]
            assert len(tokens) in (7, 16) and {child.type for child in inline.children} <= {"text", "code_inline"}
            assert letters("".join(child.content for child in inline.children)) == letters(words)


@pytest.mark.parametrize(
    ("words", "written"),
    [
        ("`test -f B.txt` fails (exit 1)", "`test -f B.txt` fails (exit 1)"),
        ("pkg/__init__.py loses test_a[1].", "`pkg/__init__.py` loses `test_a[1]`."),
        ("I see [hidden: KEY], in test[a b]", "I see `[hidden: KEY]`, in `test[a b]`"),
        ("R & D, snake_case and C#", "R & D, snake_case and C#"),
        ("fixes #1, GH-2 (@team) at http://h/x", "fixes `#1`, `GH-2` (`@team`) at `http://h/x`"),
        ("/merge <!-- a -->", "`/merge` `<! --` a `-->`"),
    ],
)
def test_markdown_needs_no_escapes_and_nothing_in_it_acts(words, written):
    assert text(words) == written


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("It fits.\nAll of it.", "It fits. All of it."),
        ("It fits. So does it. This does not.", "It fits. So does it. (…)"),
        ("A first sentence is never cut short. Another.", "A first sentence is never cut short. (…)"),
        ("", ""),
    ],
)
def test_long_text_ends_with_a_whole_sentence(words, shown):
    assert abridged(words, 24) == shown


def test_push_sends_the_branch_alone_and_never_forces(ran, tmp_path):
    remote = tmp_path / "remote.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    ran.git("remote", "add", "origin", str(remote))
    ran.git("config", "remote.origin.push", "+refs/heads/*:refs/heads/*")
    ran.git("config", "push.followTags", "true")
    ran.git("tag", "-am", "One", "v1")
    config = (ran.root / ".git/config").read_text()

    done = ran.cli("report", "--push", "origin")
    assert done.returncode == 0 and done.stdout.startswith("## Greenline")
    assert ran.git("ls-remote", "origin") == f"{ran.view.head.commit}\trefs/heads/{BRANCH}"
    assert (ran.root / ".git/config").read_text() == config

    theirs = ran.git("commit-tree", "-m", "Theirs", "-p", BRANCH, f"{BRANCH}^{{tree}}")
    ran.git("push", "-q", "--no-follow-tags", "origin", f"{theirs}:refs/heads/{BRANCH}")
    done = ran.cli("report", "--push", "origin")
    assert done.returncode == 2 and "never forces" in done.stderr
    assert ran.git("ls-remote", "origin").startswith(theirs)
    assert "did you mean origin" in ran.cli("report", "--push", "orign").stderr


def test_with_no_batch_or_an_unknown_format_it_says_what_to_do(project):
    project.commit()
    for args, cure in (((), "greenline run"), (("--format", "junt"), "did you mean junit")):
        done = project.cli("report", *args)
        assert done.returncode == 2 and cure in done.stderr
