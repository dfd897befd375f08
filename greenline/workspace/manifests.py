"""The files that say what a project depends on, and the set-up as it must be run after one of them was edited."""

import re

_LOCK = r"npm-shrinkwrap\.json | go\.sum | Package\.resolved | [^/]*\.lock(b|file)? | [^/]*[.-]lock\.(json|ya?ml|toml)"
_MANIFEST = r"""
    pyproject\.toml | setup\.(py|cfg) | Pipfile | (requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)
    | [^/]*-requirements\.txt | environment\.ya?ml | package\.json | pnpm-workspace\.yaml
    | \.npmrc | \.yarnrc(\.yml)? | deno\.jsonc? | Cargo\.toml | rust-toolchain(\.toml)? | go\.(mod|work)
    | pom\.xml | [^/]*\.gradle(\.kts)? | libs\.versions\.toml | Gemfile | [^/]*\.gemspec | composer\.json
    | mix\.exs | pubspec\.yaml | Package\.swift | [^/]*\.[cf]sproj | conanfile\.(txt|py) | vcpkg\.json
    | \.python-version | \.nvmrc | \.tool-versions
"""
LOCK_FILE = re.compile(rf"(^|/)({_LOCK})$", re.VERBOSE)
MANIFEST = re.compile(rf"(^|/)({_MANIFEST} | {_LOCK})$", re.VERBOSE)  # lock files too

_UNLOCKED = {
    r"\bnpm (ci|clean-install)\b": "npm install",
    r" --(frozen-lockfile|immutable|locked|frozen|deploy)(?![\w=-])": "",
    r"((?:\w+=\S* )*\S*\bpoetry) (install|sync)\b": r"\1 lock && \1 \2",
    r"\bgo mod download(?=\s*($|[;&|)]))": "go mod download all",
}
# For tools that refuse to write their lock file because of a variable, `CI` among them.
UNLOCKED_VARIABLES = {"CI": "", "UV_LOCKED": "0", "UV_FROZEN": "0", "YARN_ENABLE_IMMUTABLE_INSTALLS": "false"}


def unlocked(setup: str) -> str:
    """The set-up, but so that it updates a stale lock file and does not refuse it."""
    for pattern, replacement in _UNLOCKED.items():
        setup = re.sub(pattern, replacement, setup)
    return setup
