"""Gathers the pins that a candidate must hold, beyond the base's own tests."""

import posixpath
from collections.abc import Collection

from pathspec import GitIgnoreSpec

from greenline.features.feature import Feature
from greenline.gate.commands.inferred import command_for, joined
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.judge.case import Kind, Pin
from greenline.gate.judge.trials import Form
from greenline.gate.landing.commits import OURS, read_commits
from greenline.gate.proof.candidate import Candidate, sides_of, test_changes
from greenline.gate.protection.rust import is_rust_code
from greenline.git.tree import Tree
from greenline.project_files import holds_cases

_HARMLESS = ("renamed", "moved")  # the test goes on word for word


async def pins_of(gate: GateContext, candidate: Candidate, kind: Kind, unaided: tuple[Form, ...]) -> tuple[Pin, ...]:
    """`unaided` takes back the changes to tests that had no permission."""
    feature, dossier = candidate.feature, candidate.dossier
    pins = [await given_pin(gate, feature, whose, candidate.work.commit, unaided) for whose in await givers(candidate)]
    if dossier.locked_at and dossier.seen_red and unaided:
        command = dossier.verification or feature.verification or gate.settings.check or ""
        pins.append(Pin("tester", command, unaided, dossier.locked_at.commit, feature.id))
    for pin in await landed_pins(gate, candidate.base.commit):
        paths = [path for form in pin.forms for path in form.paths]
        pins.append(
            pin._replace(free=frozenset(paths if kind.changes_behaviour else candidate.free.match_files(paths)))
        )
    return tuple(filter(None, pins))


async def givers(candidate: Candidate) -> list[Feature]:
    """Return the unbuilt features whose given tests the work could bear on: its own, and those that it edits."""
    feature = candidate.feature
    edited = {edit.path for edit in candidate.tests.edits if not candidate.free.match_file(edit.path)}
    unbuilt = [f for f in candidate.view.features.values() if edited and f.verification and not f.standing_proof]
    by_command = {f.verification: f for f in unbuilt if await _reached(candidate.old, f.verification or "", edited)}
    if feature.follow_up:
        by_command.pop(feature.verification, None)
    elif feature.verification:
        by_command[feature.verification] = feature
    return list(by_command.values())


async def given_pin(
    gate: GateContext, feature: Feature, whose: Feature, commit: str, unaided: tuple[Form, ...] = ()
) -> Pin | None:
    """Pin the tests that were given for `whose` as they were when the batch began. `feature` may have permission.

    There is no pin while those tests stand on `commit` as they were.
    """
    store, command = gate.store, whose.verification
    if not (command and gate.view.base):
        return None
    await store.fetch(gate.view.base)
    start = await store.fork_point(gate.view.base.commit, commit)  # the work may be older than the batch
    first, free = await Tree.at(store, start), _free(gate, feature)
    changes = [
        change for change in await store.changes(start, commit) if change.old and not free.match_file(change.path)
    ]
    sides = await sides_of(store, gate.view, start, commit, await gate.latest_check())
    tests = await test_changes(sides, changes, first, first.changed(changes))
    edited = await _reached(first, command, [path for path, file in tests.files.items() if file.edits])
    forms = (*unaided, *tests.form(start, edited))
    return Pin("given", command, forms, start, whose.id) if forms else None


async def _reached(tree: Tree, command: str, paths: Collection[str]) -> list[str]:
    """A command that names its files of tests reaches no others, though it may use any helper or data."""
    if not paths:
        return []
    judges = (await trace(tree, command)).judges
    names_files = any(map(holds_cases, judges))
    return [path for path in paths if path in judges or not (names_files and holds_cases(path))]


def _free(gate: GateContext, feature: Feature) -> GitIgnoreSpec:
    """Return what this feature may change, and what those that have landed might."""
    landed = [each for each in gate.view.features.values() if each.state == "passing"]
    globs = [glob for each in (*landed, feature) for glob in each.may_edit]
    return GitIgnoreSpec.from_lines([*globs, *gate.settings.unprotect])


async def landed_pins(gate: GateContext, commit: str) -> list[Pin]:
    """Pin the old form of each test that work has weakened, until a person has approved that or taken the work.

    One feature could otherwise weaken a test, and a later one break the code. The forms come from the history, so
    they hold in any later batch and any clone. Forms of different files share a run.
    """
    layers: list[dict[str, Form]] = []
    for form in await _weakened_forms(gate, commit):
        for path in form.paths:
            if all(path in layer for layer in layers):
                layers.append({})
            layer = next(layer for layer in layers if path not in layer)
            layer[path] = Form(form.commit, inline=(path,)) if path in form.inline else Form(form.commit, (path,))
    pins = [await _pin_for(gate, layer) for layer in layers]
    return list(filter(None, pins))


async def _weakened_forms(gate: GateContext, commit: str) -> tuple[Form, ...]:
    """Return the tests as they were before each commit that the user has neither taken nor approved, oldest first."""
    learned, span = gate.learned, f"{gate.view.spec.source.head.commit}..{commit}"
    if span not in learned.weakened_in:
        forms: list[Form] = []
        for each in reversed(await read_commits(gate.store.git, "--no-merges", *OURS, span)):
            if each.trailer("Feature") and not each.trailer("Approved"):
                if each.id not in learned.weakened:
                    learned.weakened[each.id] = await _weakened_by(gate, each.parents[0], each.id)
                forms += learned.weakened[each.id]
        learned.weakened_in[span] = tuple(forms)
    return learned.weakened_in[span]


async def _weakened_by(gate: GateContext, parent: str, commit: str) -> tuple[Form, ...]:
    store = gate.store
    changes, old = await store.changes(parent, commit), await Tree.at(store, parent)
    sides = await sides_of(store, gate.view, parent, commit, await gate.latest_check())
    tests = await test_changes(sides, changes, old, old.changed(changes))
    weakened = [edit.path for edit in tests.edits if edit.how not in _HARMLESS]
    # A module and a package of one name cannot both load, so a file that was split up takes its folder's place.
    namesakes = tuple(f"{posixpath.splitext(path)[0]}/" for path in weakened)
    parts = [path for path in tests.files if path.startswith(namesakes) and path not in old.files]
    return tests.form(parent, [*weakened, *parts, *tests.data])


async def _pin_for(gate: GateContext, layer: dict[str, Form]) -> Pin | None:
    """Files of tests are run alone. A helper or data may serve any test, so it takes the whole check."""
    check, commands = gate.settings.check, list[str | None]()
    usual = [check, *(feature.proof.command for feature in gate.passing[:20] if feature.proof)]
    by_commit: dict[str, list[str]] = {}
    for path, form in layer.items():
        by_commit.setdefault(form.commit, []).append(path)
    for commit, paths in by_commit.items():
        then = await Tree.at(gate.store, commit)
        alone = [await command_for(then, [path], usual) if path in then.files else "" for path in paths]
        if check and not all(alone):
            commands = [check]
            break
        commands.append(await command_for(then, [case for path in paths for case in cases_behind(then, path)], usual))
    return Pin("landed", joined(commands), tuple(layer.values())) if any(commands) else None


def cases_behind(tree: Tree, path: str) -> list[str]:
    """Return the file itself if it holds tests, and else those in the nearest folder above it that has any."""
    if path in tree.files and (holds_cases(path) or is_rust_code(path)):
        return [path]
    folder, cases = path, list(filter(holds_cases, tree.tests))
    while folder:
        folder = posixpath.dirname(folder)
        if near := [case for case in cases if case.startswith(f"{folder}/" if folder else "")]:
            return near
    return []
