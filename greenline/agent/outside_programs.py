"""The coding programs that `--agent` knows: how each is started, and what it needs."""

import json
import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from greenline.agent.outside_reports import Report, read_aider, read_claude, read_codex, read_gemini
from greenline.errors import Refusal, suggestion
from greenline.models.providers import Choice
from greenline.settings import Settings


class Launch(NamedTuple):
    model: Choice | None
    session: str | None  # the conversation to go on with
    new_session: str  # an id for a new one, if the program takes it
    confined: bool  # Greenline's sandbox is around it
    scratch: Path


class Cloud(NamedTuple):
    """A cloud's login, which a program is given only while it is set to use that cloud."""

    switch: str  # the variable that does so
    variables: tuple[str, ...]
    folder: str
    file_variables: tuple[str, ...] = ()  # those that name further files


def _vertex(switch: str) -> Cloud:
    variables = ("GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_*", "VERTEX_*")
    return Cloud(switch, variables, "~/.config/gcloud", ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"))


_AWS_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")


@dataclass(frozen=True)
class Program:
    command: Callable[[Launch], str]  # for a shell; the prompt comes on standard input
    read: Callable[[str], Report | None]
    provider: str | None  # whose models it runs; None for anyone's
    secrets: tuple[str, ...]  # globs of the variables that it keeps
    home: str  # where its login and sessions are
    home_variable: str | None = None  # moves `home`
    files: tuple[str, ...] = ()  # its other files
    rules_file: str | None = None  # the one that it reads unasked
    install: str = ""
    session_known: Literal["given", "printed", "at_the_end"] = "at_the_end"  # a stopped run's can be resumed if known
    closes: bool = True  # its answer is its closing words alone
    clouds: tuple[Cloud, ...] = ()

    def clouds_in_use(self) -> list[Cloud]:
        return [cloud for cloud in self.clouds if os.environ.get(cloud.switch, "").lower() not in ("", "0", "false")]

    def variables(self) -> tuple[str, ...]:
        return (*self.secrets, *(name for cloud in self.clouds_in_use() for name in cloud.variables))

    def cloud_logins(self) -> tuple[str, ...]:
        return tuple(
            path
            for cloud in self.clouds_in_use()
            for path in (cloud.folder, *(os.environ.get(name) for name in cloud.file_variables))
            if path
        )

    def folders(self) -> tuple[str, ...]:
        return (os.environ.get(self.home_variable or "") or self.home, *self.files)


def _option(name: str, value: str | None) -> list[str]:
    return [name, value] if value else []


def _model(launch: Launch) -> list[str]:
    return _option("--model", launch.model.name if launch.model else None)


def _claude(launch: Launch) -> str:
    # Bypassing its permissions altogether would override the user's own rules, and is refused to root.
    permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
    resume = _option("--resume", launch.session) or ["--session-id", launch.new_session]
    return shlex.join(["claude", "-p", *permissions, "--output-format", "json", *_model(launch), *resume])


def _codex(launch: Launch) -> str:
    own_sandbox = "danger-full-access" if launch.confined else "workspace-write"  # its own cannot start inside ours
    resume = _option("resume", launch.session)
    return shlex.join(["codex", "exec", "--json", "--sandbox", own_sandbox, *_model(launch), *resume, "-"])


def _gemini(launch: Launch) -> str:
    flags = ["--output-format", "json", "--approval-mode", "yolo", "--skip-trust"]  # no lesser mode runs tests
    resume = _option("--resume", launch.session)
    return shlex.join(["gemini", *flags, *_model(launch), *resume, "-p", "Do as the text above says."])


def _aider(launch: Launch) -> str:
    log = str(launch.scratch / "aider-events")
    off = "stream pretty fancy-input auto-commits dirty-commits gitignore detect-urls analytics check-update"
    words = [
        *("aider", "--message-file", "/dev/stdin", "--yes-always", "--analytics-log", log),
        *(f"--no-{name}" for name in (*off.split(), "show-model-warnings", "show-release-notes")),
        *("--chat-history-file", os.devnull, "--input-history-file", str(launch.scratch / "aider-input")),
        *_option("--model", f"{launch.model.provider}/{launch.model.name}" if launch.model else None),
    ]
    log, prepare = shlex.quote(log), ""
    if launch.model and launch.model.provider == "anthropic":  # Aider sends a temperature, which Claude 5 refuses
        file = str(launch.scratch / "aider-models.yml")
        model = {"name": f"anthropic/{launch.model.name}", "use_temperature": False, "edit_format": "diff"}
        prepare = f"echo {shlex.quote(json.dumps([model | {'use_repo_map': True}]))} > {shlex.quote(file)}; "
        words += ["--model-settings-file", file]
    return f"{prepare}: > {log}; {shlex.join(words)}; code=$?; echo; cat {log}; rm -rf .aider.tags.cache.v*; exit $code"


PROGRAMS = {
    "claude": Program(
        _claude,
        read_claude,
        provider="anthropic",
        secrets=("ANTHROPIC_*", "CLAUDE_*"),
        home="~/.claude",
        home_variable="CLAUDE_CONFIG_DIR",
        files=("~/.claude.json",),
        rules_file="CLAUDE.md",
        install="npm install -g @anthropic-ai/claude-code",
        session_known="given",
        clouds=(
            Cloud("CLAUDE_CODE_USE_BEDROCK", ("AWS_*",), "~/.aws", _AWS_FILES),
            Cloud("CLAUDE_CODE_USE_FOUNDRY", ("AZURE_*",), "~/.azure"),
            _vertex("CLAUDE_CODE_USE_VERTEX"),
        ),
    ),
    "codex": Program(
        _codex,
        read_codex,
        provider="openai",
        secrets=("OPENAI_*", "CODEX_*"),
        home="~/.codex",
        home_variable="CODEX_HOME",
        rules_file="AGENTS.md",
        install="npm install -g @openai/codex",
        session_known="printed",
    ),
    "gemini": Program(
        _gemini,
        read_gemini,
        provider="gemini",
        secrets=("GEMINI_*", "GOOGLE_*"),
        home="~/.gemini",
        install="npm install -g @google/gemini-cli",
        clouds=(_vertex("GOOGLE_GENAI_USE_VERTEXAI"),),
    ),
    "aider": Program(
        _aider,
        read_aider,
        provider=None,
        secrets=("*_API_KEY", "AIDER_*"),
        home="~/.aider",
        files=("~/.aider.conf.yml",),
        install="uv tool install --python 3.12 aider-chat",  # it does not run on 3.13
        closes=False,
    ),
}


def chosen_program(settings: Settings) -> Program | None:
    """None for `agent_cmd`, and where there is no outside program."""
    if not (name := settings.agent):
        return None
    if settings.agent_cmd:
        raise Refusal("both agent and agent_cmd are set, and only one can be the developer. Remove the other.")
    if name not in PROGRAMS:
        raise Refusal(
            f"there is no agent {name}{suggestion(name, PROGRAMS)}. "
            f"Use one of {', '.join(PROGRAMS)}, or give any command as --agent-cmd."
        )
    return PROGRAMS[name]


def require_program(settings: Settings, here: bool = True) -> None:
    """`here` is false for a batch that runs on other machines."""
    if (program := chosen_program(settings)) and here and not shutil.which(str(settings.agent)):
        raise Refusal(f"the program {settings.agent} is not on the PATH. Install it: {program.install}")
