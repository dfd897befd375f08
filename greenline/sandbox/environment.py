"""The variables that a command sees. All are withheld but for those that toolchains, the project or the user name."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import translate
from pathlib import Path

from greenline.git.command import REPOSITORY_VARIABLES
from greenline.sandbox import bubblewrap
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import real
from greenline.sandbox.paths import WorkspacePaths
from greenline.secrets.finding import in_variables, is_secret_name, without_passwords
from greenline.settings import Settings


def _any_of(globs: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)", flags)


_SYSTEM = """
    PATH HOME USER LOGNAME SHELL HOSTNAME PWD LANG LANGUAGE LC_* LOCALE_ARCHIVE TZ TZDIR TERM TERMINFO* COLORTERM
    NO_COLOR FORCE_COLOR TMPDIR TMP TEMP XDG_* CI IS_SANDBOX DO_NOT_TRACK *_TELEMETRY* SOURCE_DATE_EPOCH __CF_*
    *_PROXY SSL_CERT_* *_CA_BUNDLE *_CA_CERTS* *_CAINFO *_CAFILE GRPC_DEFAULT_SSL_* OPENSSL_* GIT_* GREENLINE_*
    NIX_* ASDF_* MISE_* HOMEBREW_* SDKMAN_* FONTCONFIG_*
"""
_TOOLCHAINS = """
    PYTHON* PYTEST_* PYENV_* PIP_* PIPX_* PIPENV_* UV_* POETRY_* PDM_* HATCH_* TOX_* CONDA* MAMBA_* PIXI_* VIRTUAL_ENV*
    WORKON_HOME PRE_COMMIT_HOME NLTK_DATA TORCH_HOME N_PREFIX NODENV_* GOENV_* JENV_* M2_HOME KOTLIN_HOME OPAM* GHCUP_*
    COVERAGE_* SETUPTOOLS_* DJANGO_SETTINGS_MODULE FLASK_APP FLASK_ENV MPLBACKEND QT_* SDL_* HF_* TOKENIZERS_*
    NODE_* NPM_CONFIG_* NVM_* FNM_* VOLTA_* COREPACK_* PNPM_* YARN_* BUN_* DENO_* PLAYWRIGHT_* PUPPETEER_* CYPRESS_*
    CHROME_* CHROMIUM_* VITE_* NEXT_PUBLIC_* REACT_APP_* TS_NODE_*
    CARGO_* RUSTUP_* RUST_* RUSTC* RUSTFLAGS RUSTDOCFLAGS SCCACHE_* CCACHE_*
    GOPATH GOROOT GOBIN GOENV GOFLAGS GOPROXY GOPRIVATE GONO* GOSUMDB GOINSECURE GOCACHE GOMODCACHE GOTOOLCHAIN GOOS
    GOARCH GOAMD64 GOWORK GODEBUG GOEXPERIMENT GOMAXPROCS GO111MODULE CGO_*
    JAVA_* _JAVA_OPTIONS JDK_* CLASSPATH MAVEN_* GRADLE_* SBT_* ANDROID_* SPRING_PROFILES_ACTIVE DOTNET_* NUGET_*
    GEM_* BUNDLE_PATH BUNDLE_GEMFILE RUBY* RBENV_* RAILS_ENV RACK_ENV PERL* PHP_* COMPOSER_* MIX_* ERL_* R_LIBS* JULIA_*
    CC CXX CPP AR FC *FLAGS CPATH *_INCLUDE_PATH *LIBRARY_PATH LD_* DYLD_* PKG_CONFIG* CMAKE_* VCPKG_* CONAN_* LLVM_*
    SDKROOT DEVELOPER_DIR MACOSX_* CUDA_* NVIDIA_* NVPL_* *_NUM_THREADS OMP_* MKL_* PGHOST PGPORT PGUSER PGDATABASE
"""
_OF_TOOLCHAINS = _any_of((_SYSTEM + _TOOLCHAINS).split(), re.IGNORECASE)

# What any coding program may be tuned by, and the model providers' variables, which `agent_cmd` may need.
_TUNING = "DISABLE_* ENABLE_* MAX_* *_TIMEOUT *_TIMEOUT_MS *_MODEL *_API_BASE *_BASE_URL BASH_MAX_* MCP_* LITELLM_*"
_OF_PROGRAMS = _any_of(_TUNING.split())
_PROVIDERS = "ANTHROPIC CLAUDE OPENAI CODEX GEMINI AIDER AZURE_OPENAI OPENROUTER DEEPSEEK MISTRAL GROQ XAI OLLAMA LLM"
_OF_PROVIDERS = (*(f"{provider}_*" for provider in _PROVIDERS.split()), "GOOGLE_API_KEY", "GOOGLE_GENAI_*")

# These would send a command's work to a place that other commands share.
_MISLEADING = (*REPOSITORY_VARIABLES, "CARGO_TARGET_DIR", "OLDPWD", "GREENLINE_CACHE_DIR", "GREENLINE_STATE_DIR")


def _is_ours(name: str) -> bool:
    prefix, _, rest = name.partition("_")
    setting = rest.lower() in Settings.model_fields
    return prefix == "RAY" or (prefix == "GREENLINE" and (setting or is_secret_name(rest)))


def optional_names() -> list[str]:
    """Return the names of the user's variables that no command sees unless something asks for them."""
    return sorted(
        name
        for name in os.environ
        if name not in (*_MISLEADING, "_", "SHLVL") and not _is_ours(name)
        if is_secret_name(name) or not _OF_TOOLCHAINS.match(name)
    )


def naming_needs(variables: Mapping[str, str], settings: Settings, named: Collection[str]) -> dict[str, str]:
    """Return the variables whose paths a command is shown.

    That a project's files mention `DOCKER_CONFIG` is no reason to open a hidden folder such as `~/.docker`.
    """
    is_granted = _any_of(settings.pass_env).match
    return {
        name: value for name, value in variables.items() if name not in named or is_granted(name) or "/." not in value
    }


def inherited(settings: Settings, access: Access, named: Collection[str], program: str = "") -> dict[str, str]:
    """Return the user's variables that a command may see.

    `named` holds those that the project names, and `program` is the text of `agent_cmd` and its scripts.
    """
    granted = list(settings.pass_env)
    if access.program:
        granted += access.env or (*_OF_PROVIDERS, *set(re.findall(r"\w+", program)).intersection(os.environ))
    is_granted = _any_of(granted).match
    anonymous = access.setup and not access.logins
    online = access.network or settings.network

    variables = {"CI": "true"}  # or many test scripts would watch for changes, and never end
    for name, value in os.environ.items():
        if name in _MISLEADING or _is_ours(name):
            continue
        if is_secret_name(name):
            tunes = access.program and _OF_PROGRAMS.match(name) and value.isdigit()  # such as MAX_THINKING_TOKENS
            if (is_granted(name) and not anonymous) or tunes:
                variables[name] = value
        elif is_granted(name) or name in named:
            variables[name] = without_passwords(value) if anonymous else value
        elif _OF_TOOLCHAINS.match(name) or (access.program and _OF_PROGRAMS.match(name)):
            variables[name] = value if online and not anonymous else without_passwords(value)
    return _without_copies_of_keys(variables, settings.pass_env if not anonymous else ())


def filled(text: str, known: Mapping[str, str]) -> str:
    """Return the text with each `$NAME` or `${NAME}` that is known replaced. Any other stays as it is written."""
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: known.get(found[1] or found[2], found[0]), text)


def with_own(variables: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Add a workspace's own variables. They may be built from those that the command sees anyway, such as `$PATH`."""
    return {**variables, **{name: filled(text, variables) for name, text in own.items()}}


def _without_copies_of_keys(variables: dict[str, str], wanted: Collection[str]) -> dict[str, str]:
    """A withheld key must not pass under a harmless name."""
    withheld = {
        name: value
        for name, value in os.environ.items()
        if name not in variables and name.endswith(("_API_KEY", "_TOKEN"))
    }
    keys = {secret.value for secret in in_variables(withheld) if secret.stands_alone}
    kept = {name: value for name, value in variables.items() if name in wanted or not any(k in value for k in keys)}
    # git refuses to run if it is promised settings in variables, and one of them is missing.
    if any(name.startswith("GIT_CONFIG_KEY_") and name not in kept for name in os.environ):
        kept = {name: value for name, value in kept.items() if not re.match("GIT_CONFIG_(COUNT|KEY|VALUE)", name)}
    return kept


PROGRAM_TMP = Path("/run/tmp")  # an outside program's own temporary folder, as it shares /tmp with the host

# Caches without which a tool fails, each with its usual place in the home folder.
_BUILD_CACHES = {"GOCACHE": ".cache/go-build"}
_DOWNLOAD_CACHES = {
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "npm_config_cache": ".npm",
    "YARN_CACHE_FOLDER": ".cache/yarn",
}
_SETUP_CACHES = {
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": ".gradle",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "PNPM_HOME": ".local/share/pnpm",
}

# The user's git settings hold, but for those that need a key or would run their own hooks.
GIT_OVERRIDES = """\
[commit]
gpgsign = false
[tag]
gpgsign = false
[core]
autocrlf = false
safecrlf = false
fsmonitor = false
hooksPath = .git/hooks
"""


def confined(variables: Mapping[str, str], paths: WorkspacePaths, settings: Settings, access: Access) -> dict[str, str]:
    """Sends temporary files and caches to where the sandbox lets them be written."""
    tmp = str(PROGRAM_TMP) if access.program else "/tmp"
    changed = {name: tmp for name in ("TMPDIR", "TMP", "TEMP") if name in variables or name == "TMPDIR"}
    home, named = Path.home(), list(paths.caches(settings, inside=False))
    for name, usual in (_BUILD_CACHES | _DOWNLOAD_CACHES | (_SETUP_CACHES if settings.setup else {})).items():
        folder = Path(variables.get(name) or home / usual)
        layered = name not in _BUILD_CACHES and folder.is_relative_to(home) and _home_is_writable(paths, settings)
        if not layered and not any(map(folder.is_relative_to, named)):
            changed[name] = str(paths.build_cache / name.lower())
    return {**variables, **changed}


def _home_is_writable(paths: WorkspacePaths, settings: Settings) -> bool:
    home = real(Path.home())
    return bubblewrap.can_keep_layer(home, paths.folder.parent) if settings.setup else bubblewrap.can_layer(home)


def unconfined(variables: Mapping[str, str], paths: WorkspacePaths, tmp: Path) -> dict[str, str]:
    """Turns paths into the checkout towards the workspace, and adds its own temporary folder and git settings."""
    moved = {name: value if name == "HOME" else paths.relocate(value) for name, value in variables.items()}
    config = paths.scratch / "gitconfig"
    if not os.path.lexists(config):
        xdg = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        own = variables.get("GIT_CONFIG_GLOBAL")
        files = [own] if own else [xdg / "git/config", Path.home() / ".gitconfig"]
        includes = "".join(f"[include]\npath = {json.dumps(str(file), ensure_ascii=False)}\n" for file in files)
        config.write_text(includes + GIT_OVERRIDES)
    return moved | {"TMPDIR": str(tmp), "GIT_CONFIG_GLOBAL": str(config), "PWD": str(paths.cwd)}
