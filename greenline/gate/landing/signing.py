"""Signs commits where the user's git signs them. The key stays with the client, which is asked over the bus."""

import asyncio
import os
import subprocess
from collections.abc import Sequence

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Signed, SigningWanted
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.gate.context import GateContext
from greenline.gate.landing.commit_rules import RULES
from greenline.gate.landing.hooks import rules_of
from greenline.git.code import Code, pack_commit
from greenline.git.command import Git, GitError, clean_environment
from greenline.git.repository import Repository

_SIGNING_SECONDS = 30  # for one signature, which may be waiting for a passphrase that nobody types
_ANSWER_SECONDS = 90
_WHO = [f"GIT_{who}_{part}" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL", "DATE")]
_SHAPE = "--format=%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%T%x00%P%x00%B"


async def delivered(gate: GateContext, commits: Sequence[str], *needs: Code) -> tuple[Code, dict[str, str]]:
    """The last of a line of verified commits, shipped, and each one's id. Signing changes the ids and nothing else."""
    code, same = await gate.store.ship(commits[-1], *needs), {commit: commit for commit in commits}
    if not (await rules_of(gate.view.spec, gate.bus)).signs or gate.view.revisions in gate.learned.unanswered:
        return code, same
    wanted = SigningWanted(batch=gate.view.id, id=os.urandom(8).hex(), code=code, commits=tuple(commits), needs=needs)
    answer = await _ask(gate.bus, wanted, gate.view.seq)
    if answer is None:
        gate.learned.unanswered.add(gate.view.revisions)
    elif answer.code:
        await gate.store.fetch(answer.code)
        if answer.code.commit == answer.ids.get(commits[-1]) and await _are_twins(gate.store.git, commits, answer.ids):
            return answer.code, answer.ids
    why = "no `greenline run` is there to sign them" if answer is None else answer.why or "the signed ones differ"
    await gate.tell(f"some commits have landed unsigned: {why}")
    return code, same


async def _ask(bus: Bus, wanted: SigningWanted, after: int) -> Signed | None:
    await bus.publish(wanted)
    try:
        async with asyncio.timeout(_ANSWER_SECONDS + len(wanted.commits)):
            async for page in bus.follow([Signed], after=after, topic=wanted.id):
                return page[0].event if isinstance(page[0].event, Signed) else None
    except TimeoutError:
        pass
    return None


async def _facts(git: Git, commit: str, ids: dict[str, str]) -> list[str]:
    """Its makers, tree, parents and message, with the parents as `ids` renames them."""
    *facts, parents, message = (await git("rev-list", "-1", "--no-commit-header", "--date=raw", _SHAPE, commit)).split(
        "\0"
    )
    return [*facts, " ".join(ids.get(parent, parent) for parent in parents.split()), message]


async def _are_twins(git: Git, commits: Sequence[str], ids: dict[str, str]) -> bool:
    if ids.keys() != set(commits) or not all(map(str.isalnum, ids.values())):
        return False
    return all([await _facts(git, commit, ids) == await _facts(git, ids[commit], {}) for commit in commits])


# The client's side


async def signs(repository: Repository) -> bool:
    return await repository.git("config", "--type=bool", "--default=false", "--get", "commit.gpgsign") == "true"


async def why_unable_to_sign(repository: Repository, commit: str) -> str | None:
    """It tries, on a copy of the commit that no ref will hold."""
    try:
        await _sign(repository, commit, {})
    except GitError as error:
        return str(error)
    return None


async def sign_for(view: BatchView, repository: Repository, bus: Bus, after: int) -> None:
    """Answers the verifier until it is cancelled."""
    if RULES not in view.spec.attachments:
        return
    async for page in bus.follow([SigningWanted], view.id, after=after):
        for wanted in (entry.event for entry in page if isinstance(entry.event, SigningWanted)):
            answer, ids = Signed(batch=view.id, id=wanted.id), dict[str, str]()
            try:
                await repository.receive(wanted.code, bus, view.spec.source)
                for commit in wanted.commits:
                    ids[commit] = await _sign(repository, commit, ids)
                code = await pack_commit(repository.git, bus, ids[wanted.commits[-1]], wanted.needs)
                answer = answer.but(code=code, ids=ids)
            except (GitError, Refusal) as error:
                answer = answer.but(why=str(error))
            await bus.publish(answer)


async def _sign(repository: Repository, commit: str, ids: dict[str, str]) -> str:
    *who, tree, parents, message = await _facts(repository.git, commit, ids)
    words = ["git", "commit-tree", "-S", tree, *(word for parent in parents.split() for word in ("-p", parent))]
    env = clean_environment() | dict(zip(_WHO, who, strict=True))
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            words,
            input=os.fsencode(message),
            cwd=repository.top,
            env=env,
            capture_output=True,
            timeout=_SIGNING_SECONDS,
            start_new_session=True,  # so that no prompt takes the terminal
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git gave no signature within {_SIGNING_SECONDS} s; its key may want a passphrase") from None
    if done.returncode:
        raise GitError(f"git cannot sign: {' '.join(done.stderr.decode(errors='replace').split())[:300]}")
    return done.stdout.decode().strip()
