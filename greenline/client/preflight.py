"""Completes a batch's spec, and checks before anything starts that it can be served."""

import glob
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from greenline.actors.pacer.caps import no_price
from greenline.agent.outside_programs import require_program
from greenline.bus.events.batch import BatchSpec
from greenline.errors import Refusal, named, suggestion
from greenline.flows.flow import VERIFIER, Flow
from greenline.flows.loading import load_flows
from greenline.flows.routing import load_rules, needs_model, route
from greenline.gate.landing.commit_rules import HOOK_FILES, RULES, CommitRules, find_hooks
from greenline.gate.landing.signing import signs, why_unable_to_sign
from greenline.gate.proof.holdout import ATTACHMENT, pack, require_hideable
from greenline.git import local_rules
from greenline.git.code import Blobs
from greenline.git.repository import Repository
from greenline.git.store import cache_root
from greenline.models.prices import worst_cost
from greenline.models.providers import Choice, choose, require_key
from greenline.plugins import Plugins, discover
from greenline.sandbox import environment, home, host_tools, status
from greenline.secrets.finding import is_secret_name
from greenline.settings import RoleSettings
from greenline.workspace.dependencies import copied_files


@dataclass
class Preparation:
    spec: BatchSpec
    repository: Repository
    blobs: Blobs
    travels: bool  # it runs on other machines, which have their own keys and sandbox
    notices: list[str] = field(default_factory=list)

    def attach(self, name: str, body: bytes) -> None:
        self.spec = self.spec.but(attachments=self.spec.attachments | {name: self.blobs.put(body)})


async def preflight(draft: Preparation) -> None:
    """Raises Refusal."""
    for step in (_prepare_flows, _prepare_isolation, _prepare_holdout, _prepare_commits, _prepare_models):
        await step(draft)


async def _prepare_flows(draft: Preparation) -> None:
    spec, root = draft.spec, draft.repository.root
    draft.spec = spec.but(flows=load_flows(spec.features, spec.settings, root), rules=load_rules(spec.settings, root))
    if spec.handed:
        draft.spec = draft.spec.but(flows={name: _by_hand(flow) for name, flow in draft.spec.flows.items()})
    plugins = discover(spec.settings.plugins, root)
    draft.notices += plugins.faults
    for name, body in plugins.attachments(draft.travels).items():
        draft.attach(name, body)
    _require_tools(draft, plugins)
    _note_idle_approvals(draft)


def _by_hand(flow: Flow) -> Flow:
    """The flow with the person's own work at each step of a developer."""
    step = {"role": VERIFIER, "options": {"do": "hand_in"}}
    return flow.but(
        nodes={name: node.but(**step) if node.role == "developer" else node for name, node in flow.nodes.items()}
    )


def _require_tools(draft: Preparation, plugins: Plugins) -> None:
    from greenline.actors.roles.toolbox import BUILT_IN

    known = BUILT_IN | plugins.of("tool")
    faults = [
        f"the flow {flow.name}: node {name} has the tool {tool}, which does not exist{suggestion(tool, known)}"
        for flow in draft.spec.flows.values()
        for name, node in flow.nodes.items()
        for tool in node.options.get("tools", ())
        if tool not in known
    ]
    if faults and not plugins.faults:  # a broken plugin's tool is only missed
        raise Refusal(*faults)


def _note_idle_approvals(draft: Preparation) -> None:
    """Someone who asked to approve a step must not find out later that it never came."""
    spec = draft.spec
    if not spec.settings.approve:
        return
    flows = [spec.flows[name] for name in {route(f, spec.settings, spec.rules).flow for f in spec.features}]
    if any(node.role == "planner" for flow in flows for node in flow.nodes.values()):
        return  # the flows of the parts are not known yet
    asked = {node.options.get("step") for flow in flows for node in flow.nodes.values()}
    if idle := [step for step in spec.settings.approve if step not in asked]:
        draft.notices.append(f"no flow of this batch has the step {', '.join(idle)}, so nothing waits for it")


_LOWEST_PORT = 1024


async def _prepare_isolation(draft: Preparation) -> None:
    if faults := [*_setting_faults(draft), *_lfs_faults(draft), *await _submodule_faults(draft)]:
        raise Refusal(*faults)
    await _note_filters(draft)
    if draft.travels:
        if left := [*draft.spec.source.lent, *draft.spec.settings.copy_files]:
            draft.notices.append(f"only commits are sent, so {named(left)} stay here; --setup can make what tests need")
        return
    await _bring_agent_scripts(draft)
    _open_to_commands(draft)
    if warning := status.warning(draft.spec.settings):
        draft.notices.append(warning)


def _setting_faults(draft: Preparation) -> Iterator[str]:
    settings, root = draft.spec.settings, draft.repository.root
    for pattern in settings.copy_files:
        if not copied_files(root, [pattern]):
            yield f"copy_files names {pattern}, which matches no file inside {root}. Create it, or take it out."
    for port in settings.forward_ports:
        if port < _LOWEST_PORT:
            yield f"forward_ports names {port}, and a sandbox has no port below {_LOWEST_PORT}. Set network = true."
    for name in settings.caches:
        if host_tools.resolve(name, root) in (root, Path("/")):
            yield f"caches names {name!r}, which is no cache. Name the folder that your tools write to."
    for name in () if draft.travels else settings.show_paths:
        if not host_tools.resolve(name, root).exists():
            yield f"show_paths names {name}, which does not exist. Create it, or take it out."
    if not draft.travels and cache_root().is_relative_to(draft.repository.top):
        yield f"workspaces would lie in {cache_root()}, inside the repository. Set GREENLINE_CACHE_DIR elsewhere."


def _lfs_faults(draft: Preparation) -> Iterator[str]:
    if draft.spec.source.lfs and draft.travels:
        yield "the repository uses Git LFS, whose files cannot be sent to other machines. Use a plain `greenline run`."
    elif draft.spec.source.lfs and not shutil.which("git-lfs"):
        yield "the repository uses Git LFS, and git-lfs is not on the PATH. Install it, and run `git lfs pull`."


async def _note_filters(draft: Preparation) -> None:
    """A filter is a program of the user's, often with a key, so it never runs on an agent's files."""
    source, git = draft.spec.source, draft.repository.top_git
    for name in await local_rules.filters(git, source.head.commit):
        if name in source.encrypting:
            draft.notices.append(
                f"workspaces cannot run the git filter {name}, so agents see its files as they are stored, "
                "and no change to them lands"
            )
        elif name != "lfs":
            draft.notices.append(f"workspaces cannot run the git filter {name}, so its files land as they are written")


async def _submodule_faults(draft: Preparation) -> list[str]:
    """Workspaces copy a submodule's files from the checkout, so those must be the committed ones."""
    names, root = draft.spec.source.submodules, draft.repository.top
    if not names:
        return []
    if draft.travels:
        return [f"the submodule {names[0]} cannot be sent to other machines. Use a plain `greenline run`."]
    for name in names:
        if not (root / name / ".git").exists():
            draft.notices.append(f"the submodule {name} is not checked out, so it is empty in workspaces too")
    asked = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=none", "--", *names)
    rows = (await draft.repository.top_git(*asked)).split("\0")
    return [
        f"the submodule {row[3:]} differs from what is committed. Commit it, or run `git submodule update`."
        for row in rows
        if row
    ]


async def _bring_agent_scripts(draft: Preparation) -> None:
    """A workspace takes the checkout's place, so an untracked script that --agent-cmd runs is copied into it."""
    settings, repository = draft.spec.settings, draft.repository
    lent = [repository.top / name for name in draft.spec.source.lent]
    for script in host_tools.started_by(settings.agent_cmd or "", repository.root).values():
        if not script.is_relative_to(repository.root) or any(map(script.is_relative_to, lent)):
            continue
        name = str(script.relative_to(repository.root))
        if await repository.git.read(draft.spec.source.head.commit, name) is None:
            settings = settings.but(copy_files=(*settings.copy_files, glob.escape(name)))
    draft.spec = draft.spec.but(settings=settings)


def _open_to_commands(draft: Preparation) -> None:
    """The list need not be committed, so the variables and scripts that its commands name are opened here."""
    spec, settings = draft.spec, draft.spec.settings
    features = (*spec.features, *spec.carried)
    commands = "\n".join({command: None for f in features for command in (f.verification, f.holdout) if command})
    names = set(re.findall(r"\w+", commands)).intersection(environment.optional_names())
    names = {name for name in names if not is_secret_name(name)}.difference(settings.pass_env)
    outside = (line for line in commands.splitlines() if re.search(r"(^|[\s'\"])(/|~|\$|\.\./)", line))
    started = (path for line in outside for path in host_tools.started_by(line, draft.repository.root).values())
    scripts = {str(path) for path in started if home.is_closed(path) and not path.is_relative_to(draft.repository.top)}
    if names:
        settings = settings.but(pass_env=(*settings.pass_env, *sorted(names)))
    if scripts:
        settings = settings.but(show_paths=(*settings.show_paths, *sorted(scripts)))
    draft.spec = spec.but(settings=settings)


_NOT_PACKED = {".git", "__pycache__", ".pytest_cache"}
_SHARED_BY_CHANCE = ("__init__.py", "conftest.py", "package.json", ".gitkeep")
_MOST_BYTES = 200 * 2**20
_FEWEST_TELLING_BYTES = 24  # shorter files, such as `42`, are alike without one being a copy of the other


async def _prepare_holdout(draft: Preparation) -> None:
    spec, repository = draft.spec, draft.repository
    users = [feature.id for feature in (*spec.features, *spec.carried) if feature.holdout]
    if not spec.settings.holdout_dir:
        if users:
            raise Refusal(f"{named(users)} has a `holdout` command. Pass --holdout-dir with the files that it needs.")
        return
    folder = (repository.root / Path(spec.settings.holdout_dir).expanduser()).resolve()
    if not folder.is_dir():
        raise Refusal(f"the holdout folder {folder} does not exist. Create it, or mend --holdout-dir.")
    if repository.root.resolve().is_relative_to(folder):
        raise Refusal(f"the holdout folder {folder} holds the repository itself. Give it a folder of its own.")
    draft.spec = spec.but(settings=spec.settings.but(holdout_dir=str(folder)))
    if not users:
        draft.notices.append("no feature has a `holdout` command, so the holdout folder is not used")
        return
    if not draft.travels:
        require_hideable(spec.settings)
    files = _files(folder)
    await _require_unknown(repository, folder, files)
    try:
        draft.attach(ATTACHMENT, pack(folder, files))
    except OSError as error:
        raise Refusal(f"the held-out file {error.filename} cannot be read ({error.strerror}).") from None


def _files(folder: Path) -> list[Path]:
    files = [
        path for path in folder.rglob("*") if path.is_file() and not _NOT_PACKED & set(path.relative_to(folder).parts)
    ]
    if not files:
        raise Refusal(f"the holdout folder {folder} is empty. Put the held-out tests in it.")
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise Refusal(f"the holdout folder {folder} holds over {_MOST_BYTES >> 20} MB. Keep only the tests in it.")
    return files


async def _require_unknown(repository: Repository, folder: Path, files: list[Path]) -> None:
    """Agents can read every commit, so neither the folder nor a copy of a file may be in any."""
    git, root = repository.top_git, repository.top.resolve()
    cure = "Write held-out tests that were never committed, and keep them outside the repository."
    if folder.is_relative_to(root):
        inside = str(folder.relative_to(root))
        if commit := await git("rev-list", "--all", "--full-history", "--max-count=1", "--", inside):
            raise Refusal(f"the holdout folder {inside} is in commit {commit[:10]}, where agents can read it. {cure}")
        if await git("ls-files", "--", inside):
            raise Refusal(f"git tracks the holdout folder {inside}. Run `git rm -r --cached {inside}`, and ignore it.")
    telling = [f for f in files if f.stat().st_size >= _FEWEST_TELLING_BYTES and f.name not in _SHARED_BY_CHANCE]
    telling = [file for file in telling if os.access(file, os.R_OK) and "\n" not in str(file)]
    paths = b"".join(os.fsencode(file) + b"\n" for file in telling)
    names = dict(
        zip((await git("hash-object", "--no-filters", "--stdin-paths", stdin=paths)).split(), telling, strict=True)
    )
    stored = await git("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in names).encode())
    if " blob " in stored:  # only then is it worth a walk through all history
        committed = set((await git("rev-list", "--all", "--objects", "--no-object-names")).split())
        if copies := [str(file.relative_to(folder)) for name, file in names.items() if name in committed]:
            raise Refusal(f"the repository's history holds a copy of the held-out {named(copies)}. {cure}")


async def _prepare_commits(draft: Preparation) -> None:
    repository, head, settings = draft.repository, draft.spec.source.head.commit, draft.spec.settings
    rules, files = await find_hooks(repository, head) if settings.hooks else (CommitRules(), None)
    if await signs(repository):
        far = "a service has no key of yours" if draft.travels and not settings.address else None
        if why := far or await why_unable_to_sign(repository, head):
            draft.notices.append(f"your git signs commits, and those of this batch will be unsigned: {why}")
        rules = rules.but(signs=not why)
    if files:
        draft.attach(HOOK_FILES, files)
    if rules != CommitRules():
        draft.attach(RULES, rules.model_dump_json().encode())


_UNCOUNTED = "--agent-cmd reports no usage, so no cap covers it. Limit it with its own flags, or use --agent."
_BETWEEN_RUNS = "caps are checked only between the coding program's runs, against the usage that it reports"


async def _prepare_models(draft: Preparation) -> None:
    settings = draft.spec.settings
    if draft.spec.handed:
        return
    require_program(settings, here=not draft.travels)
    in_dollars = settings.budget or settings.feature_budget
    if settings.outside_agent and (in_dollars or settings.max_tokens or settings.feature_max_tokens):
        draft.notices.append(_UNCOUNTED if settings.agent_cmd else _BETWEEN_RUNS)
    if draft.travels:  # its nodes have their own keys and plugins, and the pacer refuses an unknown price there
        return
    choices = sorted(models_needed(draft.spec), key=str)
    for choice in choices:
        require_key(choice)
    if unpriced := [str(each) for each in choices if in_dollars and worst_cost(each, 1, 1, settings.prices) is None]:
        raise Refusal(*map(no_price, dict.fromkeys(unpriced)))


def models_needed(spec: BatchSpec) -> set[Choice]:
    """Every model that a feature with work left may call."""
    settings, named = spec.settings, set[tuple[str, str | None]]()
    for feature in spec.features:
        if feature.state in ("not_started", "active") and not (feature.settled or feature.cancelled):
            chosen = route(feature, settings, spec.rules)
            for node in spec.flows[chosen.flow].nodes.values():
                if needs_model(node.role, settings):
                    own = settings.roles.get(node.role, RoleSettings())
                    named.add((node.role, node.options.get("model") or feature.model or chosen.model))
                    named |= {(node.role, other) for other in (own.stronger, own.fallback) if other}
    return {choose(settings, role, model) for role, model in named}
