"""Finds a project's languages, and the usual commands that set each up and test it. It only reads files."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from greenline.cli.starting.working_files import WorkingFiles, list_of

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_TEST_REQUIREMENTS = (
    "requirements*test*.txt",
    "requirements*dev*.txt",
    "test*requirements.txt",
    "dev*requirements.txt",
    "tests/requirements.txt",
)
_NODE_INSTALLS = {
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_NODE_RUNNERS = {"vitest": "npx vitest run", "playwright": "npx playwright test", "bun test": "bun test"}
_OTHER_MANIFESTS = (
    "package.json",
    "deno.json*",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
    "build.gradle*",
    "settings.gradle*",
    "CMakeLists.txt",
    "Gemfile",
    "composer.json",
)
MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt", *_OTHER_MANIFESTS)
_NO_PART = re.compile(r"(^|/)(\.|_|examples?|samples?|docs?|vendor|third.party|tests?|fixtures|bench|templates?|fuzz)")
_NEW_PIP = ".venv/bin/pip install -q 'pip>=25.1' && "  # the first with --group
_NEW_VENV = "python3 -m venv .venv && "


@dataclass(frozen=True)
class Toolchain:
    name: str
    programs: str  # those that run its tests, with spaces between them
    setup: str | None
    check: str
    one_test: str  # an example of a command that proves one feature
    has_tests: bool = True  # a check that finds no test fails, and would stop every run
    folder: str = ""  # where its commands run

    @property
    def is_python(self) -> bool:
        return self.programs == PYTHON

    @property
    def label(self) -> str:
        return f"{self.name} in {self.folder}" if self.folder else self.name


PYTHON = "python pytest unittest"


def in_folder(folder: str, command: str) -> str:
    return f"(cd {shlex.quote(folder)} && {command})" if folder else command


def find_toolchains(files: WorkingFiles) -> list[Toolchain]:
    """Those of the root, and those of parts such as `web/` in another language.

    CMake, make and Meson count only where no language's own runner has tests, since a runner reports each test.
    """
    found = _languages(files)
    manifests = files.matching(*(f"*/{name}" for name in MANIFESTS))
    for folder in sorted({posixpath.dirname(path) for path in manifests if path.count("/") <= 2}):
        for part in () if _NO_PART.search(folder) else _languages(files.within(folder)):
            around = [each for each in found if not each.folder or folder.startswith(f"{each.folder}/")]
            if part.has_tests and not any(each.programs == part.programs and each.has_tests for each in around):
                found.append(replace(part, folder=folder))
    if not any(each.is_python for each in found) and files.matching("*.py"):
        bare = _python_with(files, "Python", "", "python3")
        found += [bare] if bare.has_tests or not found else []
    for builder in (_cmake, _make, _meson):
        if not any(each.has_tests for each in found) and (toolchain := builder(files)):
            found.insert(0, toolchain)
    return found


def with_packages(python: Toolchain, wanted: Sequence[str]) -> Toolchain:
    """The toolchain with more to install. Each item is a package, `-r FILE`, `--group NAME` or `--extra NAME`."""
    if python.name != "Python (uv)":
        wanted = [re.sub(r"^--extra (.*)", r"-e '.[\1]'", each) for each in wanted]
    wanted = [each for each in dict.fromkeys(wanted) if f" {each} " not in f"{python.setup} "]
    if not wanted:
        return python
    if python.name == "Python (uv)":
        locked = [each for each in wanted if each.startswith("--")]
        others = [each for each in wanted if each not in locked]
        steps = [locked and f"uv sync --inexact {' '.join(locked)}", others and f"uv pip install {' '.join(others)}"]
        return replace(python, setup=" && ".join(str(step) for step in (python.setup, *steps) if step))
    arguments = " ".join(wanted)
    before = f"{python.setup} && " if python.setup else _NEW_VENV
    upgrade = _NEW_PIP if "--group" in arguments and _NEW_PIP not in before else ""
    return replace(python, setup=f"{before}{upgrade}.venv/bin/pip install -q {arguments}")


def _languages(files: WorkingFiles) -> list[Toolchain]:
    return [found for read in (_python, _node, _deno, _rust, _go, _jvm, _ruby, _php, _dotnet) if (found := read(files))]


def _python(files: WorkingFiles) -> Toolchain | None:
    extras = _test_group(files.table("pyproject.toml", "project", "optional-dependencies"))
    group = _test_group(files.table("pyproject.toml", "dependency-groups"))
    if "uv.lock" in files or files.table("pyproject.toml", "tool", "uv"):
        return _uv(files, extras, group)
    if "poetry.lock" in files:
        setup = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"
        return _python_with(files, "Python (Poetry)", setup, ".venv/bin/python")
    if wanted := list(_pip_arguments(files, extras, group)):
        setup = f"{_NEW_VENV}{_NEW_PIP if group else ''}.venv/bin/pip install -q {' '.join(wanted)} pytest"
        return _python_with(files, "Python (pip)", setup, ".venv/bin/python")
    return None


def _uv(files: WorkingFiles, extras: str, group: str) -> Toolchain:
    """The members of a workspace share one environment. If the root is no package, each is tested in its folder."""
    globs = list_of(files.table("pyproject.toml", "tool", "uv", "workspace").get("members"))
    manifests = files.matching(*(f"{glob}/pyproject.toml" for glob in globs))
    has_pytest = any("pytest" in files.text(name) for name in ("pyproject.toml", *manifests))
    words = ["uv sync", bool(manifests) and "--all-packages", extras and f"--extra {extras}"]
    words += [group not in ("", "dev") and f"--group {group}", not has_pytest and "&& uv pip install pytest"]
    setup = " ".join(word for word in words if word)

    def at(folder: str) -> Toolchain:
        found = _python_with(files.within(folder), "Python (uv)", setup, "uv run --no-sync python")
        return replace(found, check=in_folder(folder, found.check), one_test=in_folder(folder, found.one_test))

    members = [] if files.table("pyproject.toml", "project") else map(posixpath.dirname, manifests)
    tested = [each for each in map(at, members) if each.has_tests] or [at("")]
    return replace(tested[0], check=" && ".join(each.check for each in tested))


def _python_with(files: WorkingFiles, name: str, setup: str, python: str) -> Toolchain:
    collected = files.matching("test_*.py", "*/test_*.py", "*_test.py")
    uncollected = [
        path for path in files.matching("tests.py", "*/tests.py", "test.py") if "def test" in files.text(path)
    ]
    has_tests = bool(collected or uncollected)
    configured = "".join(map(files.text, ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini", "conftest.py")))
    if "django" in files.text("manage.py") and "pytest" not in configured:
        check = f"{python} manage.py test"
        return Toolchain(name, PYTHON, setup or None, check, f"{check} app.tests.ExampleTest", has_tests)
    pytest = f"{python} -m pytest".replace("--no-sync python -m", "--no-sync")
    folder = posixpath.dirname(collected[0]) if collected else "tests"
    one_test = f"{pytest} {shlex.quote(posixpath.join(folder, 'test_example.py'))}"
    check = pytest if collected or not uncollected else f"{pytest} {shlex.join(uncollected)}"
    return Toolchain(name, PYTHON, setup or None, check, one_test, has_tests)


def _pip_arguments(files: WorkingFiles, extras: str, group: str) -> Iterator[str]:
    packaged = any(files.table("pyproject.toml", name) for name in ("project", "build-system"))
    if packaged or "setup.py" in files:
        yield f"-e '.[{extras}]'" if extras else "-e ."
    if group:
        yield f"--group {group}"
    for name in files.matching("requirements.txt") + files.matching(*_TEST_REQUIREMENTS)[:1]:
        yield f"-r {shlex.quote(name)}"


def _test_group(groups: dict[str, Any]) -> str:
    """The name of the extra or group that holds what the tests need."""
    with_pytest = (name for name in _TEST_GROUPS if "pytest" in str(groups.get(name)))
    return next(with_pytest, None) or next((name for name in _TEST_GROUPS[:-1] if name in groups), "")


def _node(files: WorkingFiles) -> Toolchain | None:
    if "package.json" not in files:
        return None
    package, scripts = files.table("package.json"), files.table("package.json", "scripts")
    declared = re.match("pnpm|yarn|bun", str(package.get("packageManager")))
    unlocked = f"{declared[0] if declared else 'npm'} install"
    setup = next((install for lock, install in _NODE_INSTALLS.items() if lock in files), unlocked)
    tool, script = setup.split()[0], str(scripts.get("test") or "")
    needed = any(package.get(name) for name in ("dependencies", "devDependencies", "workspaces"))
    check = "bun run test" if tool == "bun" else f"{tool} test"  # `bun test` is Bun's own runner
    has_tests = bool(script) and "no test specified" not in script
    if tool == "bun" and not has_tests:
        check, has_tests = "bun test", bool(files.matching("*.test.[jt]s*", "*.spec.[jt]s*"))
    testing = " ".join([*(str(text) for name, text in scripts.items() if name.startswith("test")), check])
    runner = re.search(r"\b(vitest|jest|mocha|ava|tape|playwright|bun test)\b", testing)
    alone = _NODE_RUNNERS.get(runner[0], f"npx {runner[0]}") if runner else "node --test"
    example = "example.spec.js" if runner and runner[0] == "playwright" else "test/example.test.js"
    programs = "npm pnpm yarn bun node vitest jest mocha playwright"
    return Toolchain(
        f"JavaScript ({tool})", programs, setup if needed else None, check, f"{alone} {example}", has_tests
    )


def _deno(files: WorkingFiles) -> Toolchain | None:
    if not files.matching("deno.json", "deno.jsonc") or "package.json" in files:
        return None
    check = "deno task test" if "test" in files.table("deno.json", "tasks") else "deno test -A"
    has_tests = bool(files.matching("*[._]test.[jt]s*"))
    return Toolchain("Deno", "deno", "deno install", check, "deno test -A example_test.ts", has_tests)


def _rust(files: WorkingFiles) -> Toolchain | None:
    if "Cargo.toml" not in files:
        return None
    check = "cargo test --workspace" if files.table("Cargo.toml", "workspace") else "cargo test"
    return Toolchain("Rust (cargo)", "cargo", "cargo fetch", check, "cargo test --test example")


def _go(files: WorkingFiles) -> Toolchain | None:
    if "go.mod" not in files:
        return None
    return Toolchain("Go", "go", "go mod download", "go test ./...", "go test -run TestExample ./...")


def _jvm(files: WorkingFiles) -> Toolchain | None:
    """Both tools fetch some of what tests need only when tests run, so the set-up runs them once."""
    has_tests = bool(files.matching("src/test/*", "*/src/test/*"))
    if "pom.xml" in files:
        mvn = f"{'./mvnw' if 'mvnw' in files else 'mvn'} -B"
        setup, check = f"{mvn} -q --fail-never test && git clean -qfdx '*target/*'", f"{mvn} -o test"
        return Toolchain("Java (Maven)", "mvn mvnw", setup, check, f"{check} -Dtest=ExampleTest", has_tests)
    if files.matching("build.gradle*", "settings.gradle*"):
        gradle = f"{'./gradlew' if 'gradlew' in files else 'gradle'} --no-daemon"
        setup = f"({gradle} -q --continue test || true) && git clean -qfdx '*build/*'"
        check = f"{gradle} --offline --no-build-cache --continue test"
        return Toolchain("Java (Gradle)", "gradle gradlew", setup, check, f"{check} --tests ExampleTest", has_tests)
    return None


def _ruby(files: WorkingFiles) -> Toolchain | None:
    if "Gemfile" not in files:
        return None
    setup = "bundle config set --local path vendor/bundle && bundle install"
    if files.matching("spec/*_spec.rb"):
        return Toolchain("Ruby", "rspec rake", setup, "bundle exec rspec", "bundle exec rspec spec/example_spec.rb")
    one_test, has_tests = "bundle exec ruby -Itest test/example_test.rb", bool(files.matching("test/*.rb"))
    return Toolchain("Ruby", "rspec rake", setup, "bundle exec rake test", one_test, has_tests)


def _php(files: WorkingFiles) -> Toolchain | None:
    if "composer.json" not in files:
        return None
    check, has_tests = "vendor/bin/phpunit", bool(files.matching("phpunit*.xml*"))
    setup = "composer install --no-interaction"
    return Toolchain("PHP", "phpunit composer", setup, check, f"{check} tests/ExampleTest.php", has_tests)


def _dotnet(files: WorkingFiles) -> Toolchain | None:
    if not any("/" not in name for name in files.matching("*.sln", "*.slnx", "*.[cf]sproj")):
        return None
    check, has_tests = "dotnet test --no-restore", bool(files.matching("*Test*.[cf]sproj"))
    return Toolchain(".NET", "dotnet", "dotnet restore", check, f"{check} --filter ExampleTest", has_tests)


def _cmake(files: WorkingFiles) -> Toolchain | None:
    if "CMakeLists.txt" not in files:
        return None
    has_tests = bool(re.search(r"enable_testing|include\s*\(\s*CTest", files.text("CMakeLists.txt"), re.I))
    build = "cmake -B build && echo '*' > build/.gitignore && cmake --build build"
    check = f"{build} && ctest --test-dir build --output-on-failure --output-junit ctest.xml"
    return Toolchain("C or C++ (CMake)", "ctest", None, check, f"{check} -R example", has_tests)


def _meson(files: WorkingFiles) -> Toolchain | None:
    if "meson.build" not in files:
        return None
    scripts = map(files.text, files.matching("meson.build", "*/meson.build"))
    has_tests = any(re.search(r"^\s*test\s*\(", script, re.M) for script in scripts)
    check = "meson setup build && meson test -C build --print-errorlogs"
    return Toolchain("C or C++ (Meson)", "meson", None, check, f"{check} example", has_tests)


def make_targets(files: WorkingFiles) -> list[str]:
    text = "\n".join(map(files.text, ("GNUmakefile", "makefile", "Makefile")))
    return " ".join(re.findall(r"^(\w[\w ./-]*):(?!=)", text, re.M)).split()


def _make(files: WorkingFiles) -> Toolchain | None:
    targets = make_targets(files)
    if not (target := next((name for name in ("check", "test", "tests") if name in targets), None)):
        return None
    setup = next((f"make {name}" for name in ("setup", "deps") if name in targets), None)
    return Toolchain("make", "make", setup, f"make {target}", "sh tests/example.sh")
