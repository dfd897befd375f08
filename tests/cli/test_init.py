import json
import re
import tomllib

import pytest
import typer
import yaml

from greenline.cli.commands.init import command as init
from greenline.cli.main import application
from greenline.client.config import load_settings
from greenline.features.feature import LIST_PATH
from greenline.features.reading import read_content
from tests.project import TOUCH, feature, makes, need, states

TEST = {"tests/test_a.py": ""}
PACKAGE = json.dumps({"scripts": {"test": "vitest"}, "devDependencies": {"vitest": "*"}})
PIP = "python3 -m venv .venv && .venv/bin/pip install -q"
PYTEST = ".venv/bin/python -m pytest"
PROJECTS = {
    "uv": (
        {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ntest = ['pytest']", **TEST},
        ("uv sync --group test", "uv run --no-sync pytest"),
    ),
    "uv without pytest": ({"uv.lock": "", **TEST}, ("uv sync && uv pip install pytest", "uv run --no-sync pytest")),
    "pip": (
        {"pyproject.toml": "[project.optional-dependencies]\ndocs = []\ntests = ['pytest']", **TEST},
        (f"{PIP} -e '.[tests]' pytest", PYTEST),
    ),
    "requirements": (
        {"requirements.txt": "", "requirements dev.txt": "", **TEST},
        (f"{PIP} -r requirements.txt -r 'requirements dev.txt' pytest", PYTEST),
    ),
    "bare Python": ({"a.py": "", **TEST}, (None, "python3 -m pytest")),
    "no tests yet": ({"setup.py": ""}, (f"{PIP} -e . pytest", None)),
    "npm": ({"package.json": "\ufeff" + PACKAGE, "package-lock.json": "", "tool.py": ""}, ("npm ci", "npm test")),
    "pnpm": ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, ("pnpm install --frozen-lockfile", "pnpm test")),
    "npm's placeholder": ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, (None, None)),
    "cargo": ({"Cargo.toml": "[workspace]\nmembers = []"}, ("cargo fetch", "cargo test --workspace")),
    "go": ({"go.mod": "", "Makefile": "test:\n"}, ("go mod download", "go test ./...")),
    "make": ({"Makefile": "check := no\nlint test: all\n"}, (None, "make test")),
    "Maven": (
        {"pom.xml": "", "mvnw": "", "core/src/test/java/ATest.java": "", "tool.py": ""},
        ("./mvnw -B -q --fail-never test && git clean -qfdx '*target/*'", "./mvnw -B -o test"),
    ),
    "Gradle": (
        {"build.gradle.kts": "", "src/test/ATest.kt": ""},
        (
            "(gradle --no-daemon -q --continue test || true) && git clean -qfdx '*build/*'",
            "gradle --no-daemon --offline --no-build-cache --continue test",
        ),
    ),
    "CMake without tests": ({"CMakeLists.txt": "project(a)"}, (None, None)),
    "Meson": (
        {"meson.build": "subdir('t')", "t/meson.build": "test('a', a)"},
        (None, "meson setup build && meson test -C build --print-errorlogs"),
    ),
    "Meson without tests": ({"meson.build": "project('a')"}, (None, None)),
    "two languages": (
        {"go.mod": "", "package.json": PACKAGE},
        ("npm install && go mod download", "npm test && go test ./..."),
    ),
    "bun beside tests.py": (
        {"bun.lock": "", "package.json": PACKAGE, "requirements.txt": "", "tests.py": "def test_a(): ..."},
        (f"{PIP} -r requirements.txt pytest && bun install --frozen-lockfile", f"{PYTEST} tests.py && bun run test"),
    ),
    "Django": (
        {"manage.py": "import django", "shop/tests.py": "def test_a(self): ..."},
        (None, "python3 manage.py test"),
    ),
    "parts in folders": (
        {"api/go.mod": "", "web/package.json": PACKAGE, "examples/a/Cargo.toml": ""},
        ("(cd api && go mod download) && (cd web && npm install)", "(cd api && go test ./...) && (cd web && npm test)"),
    ),
    "Deno": ({"deno.json": "{}", "a_test.ts": ""}, ("deno install", "deno test -A")),
    "PHP": ({"composer.json": "{}", "phpunit.xml": ""}, ("composer install --no-interaction", "vendor/bin/phpunit")),
    ".NET": ({"a.sln": "", "A.Tests/A.Tests.csproj": ""}, ("dotnet restore", "dotnet test --no-restore")),
    "broken manifests": ({"package.json": "[", "pyproject.toml": b"\xff["}, (None, None)),
    "ignored tests": ({".gitignore": "env/", "env/test_x.py": ""}, (None, None)),
    "empty": ({}, (None, None)),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_set_up_and_the_check_are_found(project, kind):
    files, expected = PROJECTS[kind]
    project.write(files)
    init(project.root, no_try=True)
    settings = load_settings(project.root, {})
    assert (settings.setup, settings.check) == expected


def test_each_commented_setting_is_valid_once_uncommented(project):
    init(project.root)
    lines = (project.root / "greenline.toml").read_text().splitlines()
    text = "\n".join(line.removeprefix("# ") for line in lines if " = " in line)
    project.write({"greenline.toml": text})
    assert load_settings(project.root, {}).model_fields_set >= set(tomllib.loads(text)) >= {"check", "model", "budget"}


@pytest.mark.parametrize(
    "files", [("greenline.toml", LIST_PATH, "AGENTS.md"), ("greenline.toml", "prd.json", "CLAUDE.md")]
)
def test_nothing_is_overwritten_or_shadowed(project, capsys, files):
    project.commit(dict.fromkeys(files, "mine"))
    init(project.root)
    assert project.git("status", "--porcelain") == ""
    assert f"You may want these lines in {files[2]}" in capsys.readouterr().out


def test_a_link_to_nowhere_is_not_written_through(project, tmp_path):
    (project.root / "AGENTS.md").symlink_to(tmp_path / "elsewhere")
    init(project.root)
    assert not (tmp_path / "elsewhere").exists()


def test_the_example_spends_nothing_and_the_users_own_feature_takes_its_place(project):
    assert project.cli("init").returncode == 0
    view = project.commit().run(agent_cmd=TOUCH)
    assert states(view) == {"F01": "blocked"} and view.usage.tokens == 0
    assert states(project.commit(features=[makes("F01")]).run(agent_cmd=TOUCH)) == {"F01": "passing"}


def test_the_steps_of_ci_that_pass_in_a_clean_checkout_become_the_check(project, capsys):
    skipping = (
        "import pytest\ndef test_a(): ...\n@pytest.mark.skip\n@pytest.mark.parametrize('n', 'abc')\ndef test_b(n): ..."
    )
    steps = "make build; make lint; make types; mvn deploy"
    project.commit(
        {
            ".github/workflows/ci.yml": f"on: push\njobs: {{ci: {{steps: [run: {steps}]}}}}",
            "Makefile": "build:\n\ttouch made\nlint:\n\ttest -f made\ntypes:\n\tcat local\n",
            ".gitignore": "local",
            "local": "only in my checkout",
            "tests/test_a.py": skipping,
        }
    )
    init(project.root)
    said = capsys.readouterr().out
    assert load_settings(project.root, {}).check == "make build && python3 -m pytest && make lint"
    assert re.search(r"left out +make types\n +it fails: cat: local: No such file", said)
    assert "not tried  mvn deploy:" in said
    assert "skips 3 tests" in said and "make" not in (project.root / "AGENTS.md").read_text()


def test_only_files_that_a_step_writes_from_nothing_are_called_generated(project):
    writes = "cp schema web/client/a; cp schema web/client/core/b; cp schema copy; echo 1 >> stamped; date > dated"
    made = dict.fromkeys(["schema", "web/client/a", "web/client/core/b", "copy", "web/page", "stamped", "dated"], "x")
    workflow = "on: push\njobs: {ci: {steps: [run: make generate]}}"
    project.commit({".github/workflows/ci.yml": workflow, "Makefile": f"generate:\n\t{writes}\n", **made})
    init(project.root)
    assert load_settings(project.root, {}).generated == dict.fromkeys(["/copy", "/web/client/**"], "make generate")


def test_tests_that_cannot_pass_stay_in_the_check_so_that_no_run_goes_unguarded(project, capsys):
    project.commit({"Makefile": "test:\n\tfalse\n"})
    init(project.root)
    assert load_settings(project.root, {}).check == "make test"
    assert "warning: no tests passed" in capsys.readouterr().out


def test_a_language_whose_set_up_fails_is_left_out_with_its_steps(project, capsys):
    package = '{"scripts": {"test": "true", "lint": "true"}, "devDependencies": {"a": "1"}}'
    ci = "script: [npm run lint, python3 -m pytest]"
    files = {"package.json": package, "package-lock.json": "broken", ".travis.yml": ci}
    project.commit({**files, "tests/test_a.py": "def test_a(): ..."})
    init(project.root)
    settings, said = load_settings(project.root, {}), capsys.readouterr().out
    assert (settings.setup, settings.check) == (None, "python3 -m pytest")
    assert "this set-up fails" in said and "it needs the set-up of JavaScript (npm)" in said
    assert "delete greenline.toml and run `greenline init` again" in said


def test_the_set_up_fetches_what_cis_own_call_of_maven_needs(project):
    wrapper = '#!/bin/sh\ncase "$*" in -o*verify) test -f fetched ;; *verify*) touch fetched ;; esac\n'
    project.write({"mvnw": wrapper, "pom.xml": "", "src/test/ATest.java": "", ".gitignore": "fetched"})
    (project.root / "mvnw").chmod(0o755)
    project.commit({".travis.yml": "script: ./mvnw -B verify"})
    init(project.root)
    assert load_settings(project.root, {}).check == "./mvnw -o -B verify"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("npm error code E404\nnpm error 404 Not Found - GET left-pad", "left-pad"),
        ("warning: network error\n" * 3 + "error: failed to get `serde`", "it fails: error: failed to get"),
        ("text.go:14:22: should be inlined\n  if a {\n  ^\n1 issues:\n* govet: 1", "text.go:14:22"),
    ],
)
def test_a_step_that_is_left_out_shows_the_lines_that_name_the_cause(project, capsys, output, cause):
    project.commit({".travis.yml": "script: sh lint.sh", "lint.sh": "cat said; exit 1", "said": output})
    init(project.root)
    assert cause in capsys.readouterr().out


def test_a_list_in_an_unusual_place_gets_no_example_beside_it(project, capsys):
    project.write({"docs/BACKLOG.md": "- [ ] Sow\n", "ROADMAP.md": "Some day."})
    init(project.root, no_try=True)
    assert not (project.root / LIST_PATH).exists() and "greenline run docs/BACKLOG.md" in capsys.readouterr().out


def test_the_skill_is_installed_for_both_programs_and_its_list_and_commands_are_real(project):
    init(project.root, skill=True)
    text = (project.root / ".claude/skills/greenline/SKILL.md").read_text()
    assert text == (project.root / ".agents/skills/greenline/SKILL.md").read_text()
    front = yaml.safe_load(text.split("---")[1])
    assert front["name"] == "greenline" and len(front["description"]) <= 1024
    listed = read_content("list.json", re.search(r"```json(.*?)```", text, re.S)[1])
    assert len(listed.features) == 3 and not listed.warnings
    commands = typer.main.get_command(application(None)).commands
    for name, rest in re.findall(r"(?:^|`|nohup )greenline ([a-z]+)([^`\n>]*)", text, re.M):
        assert set(re.findall(r"--\w+", rest)) <= {flag for option in commands[name].params for flag in option.opts}


def test_a_sub_folder_with_a_manifest_becomes_a_project_with_a_branch_of_its_own(project):
    project.write({"services/api/go.mod": "", "docs/index.md": ""})
    init(project.root / "services/api", no_try=True)
    settings = load_settings(project.root / "services/api", {})
    assert (settings.check, settings.branch) == ("go test ./...", "greenline/services-api")
    init(project.root / "docs", no_try=True)
    assert (project.root / "greenline.toml").exists()


@pytest.mark.slow
def test_a_cmake_project_lands_a_feature_with_what_init_wrote(project):
    need("cmake")
    project.write({"CMakeLists.txt": "project(a NONE)\nenable_testing()\nadd_test(a test -f ../A.txt)\n"})
    init(project.root)
    project.commit(features=[feature("A", check := load_settings(project.root, {}).check)])
    assert project.run(agent_cmd=f"{TOUCH}; {check}").features["A"].proof.tests == ("a::a",)
    assert project.files() - project.files("main") == {"A.txt"}
