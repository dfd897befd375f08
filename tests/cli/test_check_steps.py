"""What `init` proposes for a project's files. Nothing is run."""

import asyncio

import pytest

from greenline.cli.starting.check_steps import proposed_steps
from greenline.cli.starting.ci_files import lines_of
from greenline.cli.starting.toolchains import find_toolchains, with_packages
from greenline.cli.starting.working_files import WorkingFiles
from greenline.git.store import Blob
from greenline.git.tree import Tree

PYTHON = {"setup.py": "", "tests/test_a.py": ""}
TOX = """
[tox]
envlist = py{311,312},types,docs
[testenv]
extras = yaml
setenv =
    TZ = UTC
commands = pytest --basetemp {envtmpdir} {posargs:tests}
[testenv:types]
deps = mypy==1.9
commands = {envpython} -m mypy {toxinidir}/src
[testenv:docs]
commands = sphinx-build docs out
"""
NOX = """
@nox.session
def lint(session):
    session.install("-r", "lint.txt")
    session.run("pylint", "src", *session.posargs)
@nox.session
def release(session):
    session.run("ruff", "check")
"""


def workflow(*steps, on="[push]"):
    listed = "".join(f"\n    - {step}" for step in steps)
    return {".github/workflows/ci.yml": f"on: {on}\njobs:\n  ci:\n    steps:{listed}"}


def proposed(tmp_path, texts):
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    tree = Tree(None, {name: Blob("100644", text) for name, text in texts.items()})
    tree._texts.update(texts)
    files = WorkingFiles(tmp_path, set(texts))
    return asyncio.run(proposed_steps(files, tree, find_toolchains(files)))


CASES = {
    "tox": (
        {**PYTHON, **workflow("run: tox -e ${{ matrix.env }}"), "tox.ini": TOX},
        ["tests TZ=UTC .venv/bin/pytest tests", "lint TZ=UTC .venv/bin/python -m mypy src", "other sphinx-build"],
    ),
    "tox in TOML, with no CI": (
        {
            **PYTHON,
            "tox.toml": 'env_list = ["t"]\n[env.t]\ncommands = [["mypy", {replace = "posargs", default = ["a"]}]]',
        },
        ["lint .venv/bin/mypy a"],
    ),
    "nox": ({**PYTHON, "noxfile.py": NOX}, ["lint .venv/bin/pylint src"]),
    "uv": (
        {
            **PYTHON,
            "uv.lock": "",
            **workflow("run: uv sync", "run: uv run --frozen mypy .", "uses: astral-sh/ruff-action@v3"),
        },
        ["lint uv run --no-sync mypy .", "lint uv run --no-sync ruff check"],
    ),
    "make around Python": (
        {**PYTHON, "Makefile": "all:\n\tpytest\n", ".gitlab-ci.yml": "unit:\n  script:\n  - make all"},
        ['tests PATH="$PWD/.venv/bin:$PATH" make all'],
    ),
    "scripts, with no CI": (
        {"package.json": '{"scripts": {"test": "jest", "lint": "eslint .", "lint:fix": "eslint --fix ."}}'},
        ["tests npm test", "lint npm run lint"],
    ),
    "a folder": (
        {"web/package.json": "{}", **workflow("{run: npm ci && npm run build && npx vitest, working-directory: web}")},
        ["build (cd web && npm run build)", "tests (cd web && npx vitest)"],
    ),
    "steps that decide nothing": (
        workflow("{run: go vet, continue-on-error: true}", "run: cargo clippy || true", "run: npm publish"),
        ["other npm publish"],
    ),
    "Maven": (
        workflow(
            "run: mvn install -DskipTests=true",
            "run: mvn -B package --file pom.xml",
            "run: ./mvnw -U -P ci clean install -DskipTests=false",
            "run: mvn spotless:check",
            "run: mvn -B verify deploy",
        ),
        [
            "build mvn -o verify -DskipTests=true",
            "tests mvn -o -B package --file pom.xml",
            "tests ./mvnw -o -P ci clean verify -DskipTests=false",
            "lint mvn -o spotless:check",
            "other mvn verify deploy",
        ],
    ),
    "Gradle": (
        workflow("run: gradle build -x test", "run: ./gradlew --no-daemon :app:check --scan", "run: gradle publish"),
        [
            "build gradle --no-daemon --offline --no-build-cache build -x test",
            "tests ./gradlew --offline --no-build-cache --no-daemon :app:check",
            "other gradle publish",
        ],
    ),
    "flags of the whole workflow": (
        {
            ".github/workflows/ci.yml": "on: push\nenv: {RUSTFLAGS: -Dwarnings, DATABASE_URL: ci}\n"
            "jobs: {ci: {steps: [run: cargo test, {run: cargo clippy, env: {RUSTFLAGS: -g}}]}}"
        },
        ["tests RUSTFLAGS=-Dwarnings cargo test", "lint RUSTFLAGS=-g cargo clippy"],
    ),
    "what is not known is named by its task": (
        {
            **workflow("run: cargo outdated --exit-code 1", "run: pre-commit run"),
            ".pre-commit-config.yaml": "repos: [hooks: [id: uv-lock]]",
        },
        ["other cargo outdated", "other pre-commit uv-lock"],
    ),
    "mypy as a hook": (
        {
            **PYTHON,
            **workflow("run: pre-commit run -a"),
            **dict.fromkeys(["src/a.py", "examples/b.py"], ""),
            ".pre-commit-config.yaml": "repos: [hooks: [{id: mypy, args: [--strict], exclude: '^[^s].*$'}]]",
        },
        [r"lint .venv/bin/mypy --strict --exclude '^[^s].*\Z' setup.py src"],
    ),
    "a workflow for tags": (workflow("run: go test", on="{push: {tags: [v*]}}"), []),
    "broken files": ({**PYTHON, ".travis.yml": "[", "tox.ini": "x", **workflow("3", "run: [a]", "run: uvx")}, []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_projects_own_steps_are_proposed(tmp_path, case):
    files, expected = CASES[case]
    assert [f"{step.kind} {step.command}" for step in proposed(tmp_path, files)] == expected


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("cargo fmt", "rewrites"),
        ("ruff check --fix", "rewrites"),
        ("go test ${{ matrix.package }}", "only CI"),
        ("mvn verify -P ${{ matrix.profile }}", "only CI"),
        ("git diff --exit-code", "not yet committed"),
    ],
)
def test_a_step_that_cannot_judge_code_here_says_why(tmp_path, command, fault):
    [step] = proposed(tmp_path, workflow(f"run: {command}"))
    assert fault in step.fault and not step.setup


def test_the_members_of_a_uv_workspace_share_a_set_up_and_are_tested_in_their_folders(tmp_path):
    texts = {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['api', 'libs/*']", "libs/a/pyproject.toml": ""}
    texts |= {"api/pyproject.toml": "[dependency-groups]\ndev = ['pytest']", "api/tests/test_a.py": ""}
    proposed(tmp_path, texts)
    [python] = find_toolchains(WorkingFiles(tmp_path, set(texts)))
    assert (python.setup, python.check) == ("uv sync --all-packages", "(cd api && uv run --no-sync pytest)")


def test_what_ci_installs_for_its_steps_joins_the_set_up(tmp_path):
    steps = workflow("run: pip install -U pip tox 'ruff<1' && ruff check && tox", "run: uv run --group=doc mypy")
    packages = [name for step in proposed(tmp_path, {**PYTHON, **steps, "tox.ini": TOX}) for name in step.packages]
    [python] = find_toolchains(WorkingFiles(tmp_path, set(PYTHON)))
    assert with_packages(python, packages).setup.endswith("install -q 'ruff<1' -e '.[yaml]' mypy==1.9 --group doc")


def test_a_folder_of_one_subshell_does_not_reach_the_next():
    lines = lines_of("(cd api && pytest) && (cd web && npm test)", "ci.yml")
    assert [line.folder for line in lines] == ["api", "web"]
