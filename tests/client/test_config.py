"""Settings come from flags, then variables, then greenline.toml."""

import textwrap

import pytest

from greenline.client.config import CONFIG, load_inputs, load_settings
from greenline.errors import Refusal
from greenline.settings import Settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GREENLINE_SANDBOX", raising=False)
    monkeypatch.delenv("GREENLINE_CHALLENGE")

    def load(text="", variables=None, **flags):
        (tmp_path / CONFIG).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        for name, value in (variables or {}).items():
            monkeypatch.setenv(f"GREENLINE_{name}", value)
        return load_settings(tmp_path, flags)

    return load


def faults(load, *args, **flags):
    with pytest.raises(Refusal) as refused:
        load(*args, **flags)
    return list(refused.value.faults)


def test_with_nothing_set_the_defaults_hold(load):
    assert load() == Settings()


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    settings = load("workers = 1\nmax_fixes = 1\nslots = 1", {"WORKERS": "2", "MAX_FIXES": "2"}, workers="3")
    assert (settings.workers, settings.max_fixes, settings.slots) == (3, 2, 1)


def test_a_stronger_source_can_set_a_weaker_ones_check_and_agent_aside(load):
    settings = load('check = "make"\nagent = "claude"', check="", agent_cmd="./mine")
    assert (settings.check, settings.agent, settings.agent_cmd) == (None, None, "./mine")


CLEAN = 'max_tokens = 2000000\nbudget = 12.5\nsandbox = "off"\nprotect = ["é/{a,b}", "c"]\ncheck = "make test"\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "# Ours\n[greenline]\n" + CLEAN,
        'Max-Tokens = "2M"\nBUDGET = "$12.50"\nsandbox = false\nprotect = "é/{a,b}, c"\ncheck = "make\xa0test"',
    ],
)
def test_the_file_as_people_save_it_gives_the_same_settings(load, saved):
    assert load(saved) == load(CLEAN) != Settings()


def test_faults_of_every_source_are_told_at_once_each_at_its_place(load):
    text = """\
        # wokers = 1
        wokers = 2
        max_fixes = true
        sandbox = "requir"
        branch = ""
        api_key = "sk-secret"
        [roles.developer]
        modle = "a:b"
        stronger_after = -1
        check = "make"
        [prices."a:b.1"]
        input = 1
        """
    assert faults(load, text, {"BUDGET": "lots", "MAX_FIX": "1"}, workers="1.5") == [
        "greenline.toml:2: `wokers` is no setting (did you mean workers?)",
        'greenline.toml:3: `max_fixes` must be a whole number, not "true".',
        "greenline.toml:4: `sandbox` must be 'auto', 'require' or 'off', not \"requir\" (did you mean require?)",
        "greenline.toml:5: `branch` must not be empty.",
        "greenline.toml:6: `api_key` is no setting. Keys come from the providers' own variables, such as "
        "ANTHROPIC_API_KEY.",
        "greenline.toml:8: `roles.developer.modle` is no setting (did you mean model?)",
        "greenline.toml:9: `roles.developer.stronger_after` must be greater than or equal to 0, not -1.",
        "greenline.toml:10: `roles.developer.check` belongs to no table. Move it above the first [table].",
        "greenline.toml:11: `prices.a:b.1.output` is missing.",
        "GREENLINE_MAX_FIX is no setting (did you mean GREENLINE_MAX_FIXES?)",
        'GREENLINE_BUDGET must be a number, not "lots".',
        "--workers must be a whole number, not 1.5.",
    ]


def test_greenlines_other_variables_are_no_faults(load):
    names = ("FEATURE", "ATTEMPT", "SLOT", "TOKEN", "SERVER", "CACHE_DIR", "STATE_DIR", "REPORTS")
    assert load(variables=dict.fromkeys(names, "1")) == Settings()


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("workers = 2\ncheck = make test\n", "greenline.toml:2: broken TOML"),
        ("workers = 2\nworkers = 3\n", "greenline.toml:2: broken TOML"),
        ("max_fixes = 2\nmax-fixes = 3\n", "greenline.toml:1: `max-fixes` is given twice"),
        ("budget = nan\n", "greenline.toml:1: `budget` must be a finite number"),
        ("a = " + "[" * 5000, "greenline.toml: nests"),
        ("#" * 2**21, "greenline.toml: is larger than 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_file_is_refused_with_its_line(load, text, start):
    [fault] = faults(load, text)
    assert fault.startswith(start)


def test_faults_of_the_settings_and_the_list_come_together(tmp_path):
    (tmp_path / "tasks.json").write_text("[{")
    with pytest.raises(Refusal, match=r"(?s)--workers.*broken JSON"):
        load_inputs(tmp_path, {"workers": "0"}, None)
