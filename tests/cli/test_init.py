import json
import tomllib

import pytest

from greenline.cli.commands.init import command as init
from greenline.client.config import load_settings
from greenline.features.feature import LIST_PATH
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
    "two languages": (
        {"go.mod": "", "package.json": PACKAGE},
        ("npm install && go mod download", "npm test && go test ./..."),
    ),
    "broken manifests": ({"package.json": "[", "pyproject.toml": b"\xff["}, (None, None)),
    "ignored tests": ({".gitignore": "env/", "env/test_x.py": ""}, (None, None)),
    "empty": ({}, (None, None)),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_set_up_and_the_check_are_found(project, kind):
    files, expected = PROJECTS[kind]
    project.write(files)
    init(project.root)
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


def test_the_linters_of_the_projects_ci_are_offered(project):
    steps = """
        - run: pip install ruff
        - run: "uv run --frozen mypy src"  # types
        - name: black
          run: |
            ruff check .
            ruff check ${{ matrix.folder }}
        """
    project.write({".github/workflows/ci.yml": steps, "a.py": "", **TEST})
    init(project.root)
    assert load_settings(project.root, {}).check == "python3 -m pytest"
    offer = '# check = "python3 -m pytest && uv run --frozen mypy src && ruff check ."'
    assert offer in (project.root / "greenline.toml").read_text()


def test_a_sub_folder_with_a_manifest_becomes_a_project_with_a_branch_of_its_own(project):
    project.write({"services/api/go.mod": "", "docs/index.md": ""})
    init(project.root / "services/api")
    settings = load_settings(project.root / "services/api", {})
    assert (settings.check, settings.branch) == ("go test ./...", "greenline/services-api")
    init(project.root / "docs")
    assert (project.root / "greenline.toml").exists()


@pytest.mark.slow
def test_a_cmake_project_lands_a_feature_with_what_init_wrote(project):
    need("cmake")
    project.write({"CMakeLists.txt": "project(a NONE)\nenable_testing()\nadd_test(a test -f ../A.txt)\n"})
    init(project.root)
    project.commit(features=[feature("A", check := load_settings(project.root, {}).check)])
    assert project.run(agent_cmd=f"{TOUCH}; {check}").features["A"].proof.tests == ("a::a",)
    assert project.files() - project.files("main") == {"A.txt"}
