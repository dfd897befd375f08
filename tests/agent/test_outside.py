"""Outside coding programs. The stubs here print what the real programs were seen to print."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from greenline.agent.outside_programs import PROGRAMS, require_program
from greenline.agent.outside_reports import hindrance
from greenline.bus.events.calls import CallSettled
from greenline.errors import Refusal
from greenline.models.usage import Usage
from greenline.settings import Settings
from tests.project import ROOT, makes, need, states


def claude_says(text="Done.", runs=1, **more):
    counts = {"inputTokens": 10, "outputTokens": 5, "cacheReadInputTokens": 60, "cacheCreationInputTokens": 30}
    usage = {"claude-opus-5-6": {name: n * runs for name, n in counts.items()} | {"costUSD": 0.25 * runs}}
    return json.dumps({"type": "result", "session_id": "s-1", "result": text, "modelUsage": usage, **more})


def codex_says(*events):
    return "\n".join(map(json.dumps, [{"type": "thread.started", "thread_id": "s-1"}, *events]))


def codex_fails(message):
    return codex_says({"type": "turn.failed", "error": {"message": message}})


def codex_counts(runs=1):
    counts = {"input_tokens": 100, "cached_input_tokens": 60, "cache_write_input_tokens": 30, "output_tokens": 5}
    return {"type": "turn.completed", "usage": {name: n * runs for name, n in counts.items()}}


def gemini_says(**more):
    tokens = {"prompt": 100, "cached": 60, "input": 40, "candidates": 3, "thoughts": 2, "tool": 0}
    stats = {"models": {"gemini-3.8-flash": {"tokens": tokens}}}
    return "YOLO mode is enabled.\n" + json.dumps({"session_id": "s-1", **(more or {"stats": stats})}, indent=2)


def aider_says(said, *events):
    sent = {"prompt_tokens": 100, "completion_tokens": 5, "cost": 0.25}
    return "\n".join([said, *(json.dumps({"event": event, "properties": sent}) for event in events)])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a stub on the PATH that runs one shell script at each start. Returns how to read its starts."""
    (folder := tmp_path / "stub" / "bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()

    def install(name, *scripts):
        arms = "".join(f"{at}) {script};;\n" for at, script in enumerate(scripts))
        (folder / name).write_text(
            f'#!/bin/bash\ncd ~/.{name}; n=$(ls | wc -l); {{ echo "$*"; env; cat; }} > $n; cd - >/dev/null\n'
            f"case $n in\n{arms}esac\n"
        )
        (folder / name).chmod(0o755)
        return lambda: [file.read_text() for file in sorted((tmp_path / "home" / f".{name}").iterdir())]

    return install


def prints(text, then="true"):
    return f"printf '%s\\n' {shlex.quote(text)}; {then}"


@pytest.mark.parametrize(
    ("name", "first", "second", "resume", "dollars"),
    [
        ("claude", claude_says(), claude_says(runs=2), "--resume s-1", 0.5),
        ("codex", codex_says(codex_counts()), codex_says(codex_counts(2)), "resume s-1 -", None),
        ("gemini", gemini_says(), gemini_says(), "--resume s-1", 0.0001065),
    ],
    ids=["claude", "codex", "gemini"],
)
def test_a_fix_round_goes_on_in_the_same_conversation_and_counts_each_token_once(
    project, install, name, first, second, resume, dollars
):
    starts = install(name, prints(first, "touch wrong.txt"), prints(second, "touch A.txt"))
    view = project.commit(features=[makes("A")]).run(agent=name)
    begun, fixed = starts()
    assert states(view) == {"A": "passing"}
    assert "# Feature A" in begun and "s-1" not in begun
    assert resume in fixed and "Your work came back" in fixed and "# Feature A" not in fixed
    assert (view.usage.input_tokens, view.usage.cached_tokens, view.usage.output_tokens) == (200, 120, 10)
    assert view.usage.cost_usd == pytest.approx(dollars)


@pytest.mark.parametrize(
    "lost",
    [
        "echo No conversation found with session ID: s-1; exit 1",
        prints(claude_says("Prompt is too long", is_error=True), "exit 1"),
    ],
    ids=["gone", "full"],
)
def test_a_conversation_that_cannot_go_on_starts_again_with_the_whole_task(project, install, lost):
    starts = install("claude", prints(claude_says()), lost, prints(claude_says(), "touch A.txt"))
    view = project.commit(features=[makes("A")]).run(agent="claude", max_fixes=1)
    assert states(view) == {"A": "passing"} and view.usage.input_tokens == 200
    assert "--resume" not in starts()[2] and "# Feature A" in starts()[2] and "came back" in starts()[2]


def test_a_usage_limit_pauses_the_batch_keeps_the_work_and_uses_up_no_fix_round(project, install):
    limit = claude_says("You've hit your session limit · resets 3pm", is_error=True, subtype="success")
    starts = install("claude", prints(limit, "touch half; exit 1"), prints(claude_says(runs=2), "mv half A.txt"))
    paused = project.commit(features=[makes("A")]).run(agent="claude", max_fixes=0).paused
    assert paused.cause == "quota" and "resets 3pm" in paused.reason
    view = project.run(agent="claude", max_fixes=0)
    assert states(view) == {"A": "passing"} and view.usage.input_tokens == 200
    assert "--resume s-1" in starts()[1] and "You were interrupted" in starts()[1]


def test_a_program_that_cannot_start_pauses_the_batch_with_its_own_words(project, install):
    install("codex", "echo \"error: unexpected argument '--json'\"; exit 2")
    view = project.commit(features=[makes("A")]).run(agent="codex")
    assert view.paused.cause == "setup" and "unexpected argument" in view.paused.reason


def test_a_cap_is_checked_between_runs(project, install):
    starts = install("claude", prints(claude_says()), prints(claude_says(runs=2), "touch A.txt"))
    view = project.commit(features=[makes("A")]).run(agent="claude", budget=0.2)
    assert (view.paused.cause, len(starts())) == ("cap", 1)


@pytest.mark.parametrize("output", ["Done.", '{"type": "result", "modelUsage": {"m": 7}}'])
def test_output_of_an_unknown_shape_leaves_the_usage_unknown_and_the_work_counts(project, install, output):
    install("claude", prints(output, "touch A.txt"))
    view = project.commit(features=[makes("A")]).run(agent="claude")
    assert states(view) == {"A": "passing"}
    assert [call.usage for call in project.events(CallSettled)] == [Usage.unknown()]


def test_a_preset_gets_its_own_key_its_own_makers_model_and_the_rules_that_it_would_miss(project, install, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "its-own-key")
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    starts = install("claude", *[prints(claude_says(), "touch $GREENLINE_FEATURE.txt")] * 2)
    features = [makes("A", model="anthropic:claude-opus-5-5"), makes("B", model="openai", depends_on=["A"])]
    project.commit({"AGENTS.md": "Be brief."}, features).run(agent="claude", flow="direct")
    first, second = starts()
    assert "its-own-key" in first and "another-key" not in first and "rules in AGENTS.md" in first
    assert "--model claude-opus-5-5" in first and "--model" not in second


@pytest.mark.parametrize("shared", [True, False])
def test_a_command_has_this_machines_keys_only_if_they_are_shared(project, monkeypatch, shared):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    project.commit(features=[makes("A")]).run(
        agent_cmd="echo $GREENLINE_ROLE $OPENAI_API_KEY >A.txt", share_keys=shared
    )
    assert project.show("A.txt") == ("developer the-key" if shared else "developer")


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("claude", claude_says("Credit balance is too low", is_error=True), "quota"),
        ("claude", claude_says("Not logged in · Please run /login", is_error=True), "setup"),
        ("claude", claude_says("API Error", is_error=True, api_error_status=529), "outage"),
        ("claude", claude_says("Prompt is too long", is_error=True, api_error_status=400), None),
        ("claude", claude_says("I added the usage limit and the login page."), None),
        ("codex", codex_says({"type": "turn.failed", "error": {"message": "You’ve hit your usage limit."}}), "quota"),
        ("codex", codex_says({"type": "error", "message": "unexpected status 401 Unauthorized"}), "setup"),
        ("codex", codex_says({"type": "error", "message": "Reconnecting... 1/5"}, codex_counts()), None),
        ("claude", claude_says("Context limit reached", is_error=True), None),
        ("codex", codex_fails("agent thread limit reached"), None),
        ("codex", codex_fails("Codex ran out of room in the model's context window. Start a new thread."), None),
        ("codex", codex_fails("Selected model is at capacity. Please try a different model."), "outage"),
        ("codex", codex_fails("Your access token could not be refreshed. Please log out and sign in again."), "setup"),
        ("codex", codex_fails("To use Codex with your ChatGPT plan, upgrade to Plus."), "setup"),
        ("codex", codex_fails("Missing environment variable: `AZURE_KEY`."), "setup"),
        ("gemini", gemini_says(error={"message": "You have exhausted your daily quota.", "code": 429}), "quota"),
        ("gemini", gemini_says(error={"message": "Invalid auth method selected.", "code": 41}), "setup"),
        ("aider", aider_says("litellm.AuthenticationError: Incorrect\nAPI key", "message_send_starting"), "setup"),
        ("aider", aider_says("litellm.RateLimitError: wait", "message_send_starting", "message_send"), None),
    ],
    ids=range(19),
)
def test_only_an_error_that_every_run_would_meet_hinders_the_batch(name, output, cause):
    assert hindrance(PROGRAMS[name].read(output).error) == cause


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"agent": "cluade"}, "did you mean claude"),
        ({"agent": "codex"}, "npm install -g @openai/codex"),
        ({"agent": "codex", "agent_cmd": "true"}, "only one"),
    ],
)
def test_an_agent_that_cannot_be_had_is_refused_with_the_cure(settings, cure, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refusal, match=cure):
        require_program(Settings(**settings))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("claude", "anthropic"),
        ("codex", "openai:gpt-4o"),
        ("gemini", "gemini"),
        ("aider", "openai:gpt-4o"),
        ("aider", "anthropic"),  # which refuses a temperature
    ],
)
def test_the_real_program_lands_a_feature_after_a_fix_round(name, model, tmp_path):
    need(name, "unshare", "ip")
    # These programs call home, so they get a network with nothing but loopback.
    inside = shlex.join([sys.executable, "-m", "tests.agent.real_program", name, model, str(tmp_path)])
    done = subprocess.run(
        ["unshare", "-rn", "sh", "-c", f"ip link set lo up && {inside}"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    seen = json.loads(done.stdout)
    assert seen["states"] == {"A": "passing"}, seen
    assert seen["files"] == [".agent/feature_list.json", "A.txt", "wrong.txt"]
    assert seen["counted"] == seen["billed"]
    assert seen["went_on"] == (name != "aider")


@pytest.mark.parametrize("switch", ["1", "0"])
def test_claude_keeps_a_clouds_login_only_while_it_uses_that_cloud(project, install, monkeypatch, tmp_path, switch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", switch)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-key")
    (tmp_path / "home/.aws").mkdir()
    (tmp_path / "home/.aws/config").write_text("made-up-profile")
    starts = install("claude", prints(claude_says(), "cat ~/.aws/config > A.txt; true"))
    project.commit(features=[makes("A")]).run(agent="claude")
    assert ("made-up-key" in starts()[0]) == (switch == "1")
    assert switch == "0" or project.show("A.txt") == "made-up-profile"
