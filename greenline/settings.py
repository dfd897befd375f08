"""Every setting, with its default and its meaning. The reference page is made from this file."""

import graphlib
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from greenline.record import Record

Count = Annotated[int, Field(ge=1)]
Limit = Annotated[int, Field(ge=0, le=1000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Port = Annotated[int, Field(ge=1, le=65535)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def about(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class RoleSettings(Record):
    model: str | None = about(None, "This role's model, as PROVIDER:NAME.")
    base_url: str | None = about(None, "This role's server.")
    fallback: str | None = about(None, "The model to use while the first is overloaded or out of quota.")
    stronger: str | None = about(None, "The model for later fix rounds.")
    stronger_after: Limit = about(2, "Attempts made with the first model before `stronger` takes over.")
    effort: Effort | None = about(None, "How hard this role's model thinks.")


class Price(Record):
    input: Dollars = Field(description="Dollars for a million fresh input tokens.")
    output: Dollars = Field(description="Dollars for a million output tokens.")
    cache_read: Dollars | None = about(None, "For a million read from cache; `input` if unset.")
    cache_write: Dollars | None = about(None, "For a million written to cache; `input` if unset.")


class Service(Record):
    use: Literal["postgres", "redis"] | None = about(None, "An installed server, on fresh data: postgres or redis.")
    run: str | None = about(None, "The command that serves. With `use`, the one that prepares the data.")
    ready: str | None = about(None, "An address that answers once it is ready (http:// or tcp://), or a command.")
    after: tuple[str, ...] = about((), "The services that must be ready before it starts.")

    @property
    def address(self) -> str | None:
        return self.ready if self.ready and self.ready.startswith(("http://", "https://", "tcp://")) else None

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if not (self.use or self.run):
            raise ValueError('needs use = "postgres" or "redis", or a command in run')
        if self.use and self.address:
            raise ValueError("needs no address in ready, since Greenline chooses the port of its server")
        if self.address and not re.fullmatch(r"(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(:\d{1,5})?", self._place):
            raise ValueError("must be ready on this machine, as in http://127.0.0.1:5000")
        if self.address and urlsplit(self.address).port == 0:
            raise ValueError("needs a port above 0 in ready")
        return self

    @property
    def _place(self) -> str:
        return urlsplit(self.address or "").netloc


class Settings(Record):
    workers: int = Field(4, ge=1, le=1024, description="Features in progress at once.")
    flow: str = about("auto", "The flow of features that name none: a built-in one, or a file.")
    branch: str = about("greenline/verified", "Where verified commits land.")
    check: str | None = about(None, "The project-wide command. Nothing green in it may fail or vanish.")
    setup: str | None = about(None, "Prepares a workspace, and runs again when a manifest changes.")
    commit_pattern: str | None = about(None, "A commit's subject, from {subject}, {id} and {kind}.")
    hooks: bool = about(True, "Runs the project's pre-commit and commit-msg hooks on work, in the sandbox.")
    lint: str | None = about(None, "The project's linter, for quality figures. Ruff, flake8 and ESLint need none.")
    max_fixes: Limit = about(3, "Fix rounds for a feature.")
    max_conflicts: Limit = about(8, "Times that a feature may return from the merge train.")
    approve: tuple[str, ...] = about((), "Steps that wait for a person: spec, plan, tests, merge or a node.")
    rules: str | None = about(None, "A file of routing rules for the flow `auto`.")
    plugins: tuple[str, ...] = about((), "Python files that add roles, tools, providers or flows.")

    remote: str | None = about(None, "The git remote for --pr: that of your branch, or else origin.")
    forge_url: str | None = about(None, "The forge's web address, where the remote's does not tell it.")
    max_repairs: Limit = about(3, "Times that a pull request's failed checks are repaired.")

    model: str | None = about(None, "PROVIDER:NAME. If unset, the API key that is present decides.")
    base_url: str | None = about(None, "The model server's address, if not the provider's own.")
    effort: Effort | None = about(None, "How hard models think, from none to max. It may rise in later fix rounds.")
    openai_api: Literal["chat", "responses"] | None = about(
        None, "Unset: Responses at OpenAI's own address, else chat."
    )
    roles: dict[str, RoleSettings] = about({}, "Models by role.")
    agent: str | None = about(None, "A coding program as the developer: claude, codex, gemini or aider.")
    agent_cmd: str | None = about(None, "Any shell command as the developer. It gets the prompt as input.")
    agent_timeout: Positive = about(3600.0, "Seconds for one run of an outside coding program.")
    web_search: bool = about(False, "Lets agents search the web.")
    max_steps: Count = about(80, "Model calls in one turn of an agent.")
    max_output: Count = about(32000, "Tokens in one reply. The default fits itself to the model, and grows.")
    context_tokens: Count = about(150_000, "The size at which a conversation goes on from a summary.")
    temperature: float | None = about(None, "Sampling temperature, for servers that accept one.")
    call_timeout: Positive = about(900.0, "Seconds for one model call.")
    outage_timeout: Positive = about(300.0, "Seconds for which a model's server may fail before the batch pauses.")

    wait: Seconds | None = about(None, "How long in all to wait for a quota, a usage limit or an outage to end: 8h.")
    notify: tuple[str, ...] = about((), "Apprise addresses, told of the end, a pause, a question or an approval.")

    budget: Positive | None = about(None, "The most dollars for a batch, across restarts.")
    max_tokens: Count | None = about(None, "The most tokens for a batch, across restarts.")
    feature_budget: Positive | None = about(None, "The most dollars for one feature.")
    feature_max_tokens: Count | None = about(None, "The most tokens for one feature.")
    prices: dict[str, Price] = about({}, "Prices by PROVIDER:NAME, where the bundled ones do not serve.")

    tests: tuple[str, ...] = about((), "Globs of further files that are tests, or their helpers or expected data.")
    protect: tuple[str, ...] = about((), "Globs of further files that no agent may change.")
    unprotect: tuple[str, ...] = about((), "Globs of protected files that agents may change all the same.")
    sequential: tuple[str, ...] = about(
        ("migrations/", "**/alembic/versions/", "**/db/migrate/", "**/db/migration/", "drizzle/"),
        "Globs of folders to which two features may not add files side by side.",
    )
    generated: dict[str, str] = about({}, "By glob, the command that writes those files. The gate keeps them current.")
    challenge: bool = about(True, "Has a challenger look for faults in verified features, changes and refactorings.")
    review_later: bool = about(False, "Lands work that would wait for approval, with its `review` lines.")
    max_file_mb: Positive = about(50.0, "Megabytes of the largest file that work may add.")
    check_every_commit: bool = about(False, "Runs a slow check on every commit, and not only on a train's tip.")
    split_check: bool = about(False, "Spreads a check over all slots and nodes. Its test files must be independent.")
    holdout_dir: str | None = about(None, "Files laid over the checkout for `holdout` commands.")
    verify_slots: Count | None = about(
        None, "Commands that each node runs at once for the verifier; its processors if unset."
    )
    flaky_reruns: Limit = about(2, "A failure is forgiven after this many clean runs, and one more.")

    sandbox: Literal["auto", "require", "off"] = about(
        "auto", "`auto` takes bubblewrap or macOS's Seatbelt, `require` only bubblewrap, and `off` confines nothing."
    )
    network: bool = about(False, "Lets commands reach the network. `setup` always may.")
    forward_ports: tuple[Port, ...] = about((), "Local ports that commands may reach, such as a database's.")
    copy_files: tuple[str, ...] = about((), "Ignored files to copy into workspaces, such as `.env`.")
    caches: tuple[str, ...] = about((), "Further folders that commands may write to.")
    pass_env: tuple[str, ...] = about((), "Further variables that commands may see, by name or glob.")
    show_paths: tuple[str, ...] = about((), "Further files and folders in your home folder that commands may read.")
    share_keys: bool = about(True, "Gives this machine's keys to a `base_url` server and to `agent_cmd`.")
    command_timeout: Positive = about(900.0, "Seconds for one command.")
    memory_mb: Count = about(8192, "Megabytes of memory for one command.")
    max_processes: Count = about(1024, "Processes that one command may have at once.")

    services: dict[str, Service] = about({}, "What runs beside every test and agent, such as a database and the app.")
    service_timeout: Positive = about(60.0, "Seconds for one service to become ready.")
    env: dict[str, str] = about({}, "Variables for every command. A value may use others, as in `$DATABASE_URL`.")

    slots: Count = about(32, "Conversations in one actor. 1 gives each a process.")
    address: str | None = about(None, "A Ray cluster to run on, instead of a private Ray.")
    bus: str | None = about(None, "redis://HOST:PORT, to keep the log in Redis or Valkey.")
    metrics_port: Port | None = about(None, "Serves /metrics on this port.")
    metrics_host: str = about("127.0.0.1", "The address on which /metrics listens.")

    @field_validator("services")
    @classmethod
    def _have_an_order(cls, services: dict[str, Service]) -> dict[str, Service]:
        for name, service in services.items():
            if not re.fullmatch(r"[A-Za-z][\w-]{0,60}", name, re.ASCII):
                raise ValueError(f"cannot have one named {name!r}. Begin with a letter, and go on with digits, - or _")
            if unknown := [other for other in service.after if other not in services]:
                raise ValueError(f"has no {unknown[0]}, after which {name} should start. It has {', '.join(services)}")
        try:
            graphlib.TopologicalSorter({name: service.after for name, service in services.items()}).prepare()
        except graphlib.CycleError as cycle:
            raise ValueError(f"wait for each other: {' -> '.join(cycle.args[1])}. Take one out of `after`") from None
        return services

    @field_validator("env", mode="before")
    @classmethod
    def _are_variables(cls, env: Any) -> Any:
        """A number or a boolean is taken as it is written."""
        if not isinstance(env, dict):
            return env
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in str(value):
                raise ValueError(f"cannot set {name!r}. A name has letters, digits and _, and a value has no NUL")
        return {name: str(value).lower() if isinstance(value, int | float) else value for name, value in env.items()}

    @property
    def outside_agent(self) -> bool:
        return bool(self.agent or self.agent_cmd)


def may_adopt_setup(settings: Settings) -> bool:
    """A set-up has the network, so a model's runs only where agents have it too, or once a person has read it."""
    return settings.network or "spec" in settings.approve
