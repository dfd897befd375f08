"""What work and submissions cost in the log, and the collection of a store."""

import asyncio
import gc
import os
import random

import pytest

from greenline.git.code import renew_parcels
from greenline.git.repository import Repository
from greenline.git.store import Store
from tests.workspace.helpers import MemoryBlobs

LARGE = random.Random(0).randbytes(500_000)


def read_elsewhere(source, blobs, code, path, cache, monkeypatch):
    """As a node that has seen nothing would."""

    async def read():
        await (store := Store(source, blobs)).fetch(code)
        return await store.git.read(code.commit, path)

    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(cache))
    return asyncio.run(read())


def test_each_step_stores_only_what_it_changed(open_workspace, tmp_path, monkeypatch):
    ready = open_workspace(blobs=(blobs := MemoryBlobs()))
    for step in range(8):
        (ready.workspace.path / "large").write_bytes(LARGE + bytes([step // 2]))
        (ready.workspace.path / "small").write_text(str(step))
        work = ready.snapshot()
        if step == 4:  # another turn, in another workspace
            (ready := open_workspace(blobs=blobs)).checkout(work)
    assert blobs.size() < 1.1 * len(LARGE)
    assert ready.snapshot() == work
    assert read_elsewhere(ready.store.source, blobs, work, "large", tmp_path / "node", monkeypatch) == LARGE + b"\3"


@pytest.mark.parametrize("folder", ["", "a"])
def test_a_listing_made_from_the_last_one_is_the_one_that_git_gives(project, folder):
    chance, names = random.Random(0), ["a/x", "a/x/y", "a/x.py", "a/é", "a.py", "a-b/x", "b", "b/z"]
    project.commit({"a/kept": ""})
    commits = []
    for step in range(12):
        project.git("read-tree", "HEAD")
        for name in chance.sample(names, 4):
            (project.root / "blob").write_text(str(step % 3))
            mode, blob = (
                chance.choice(["100644", "100755", "120000", "160000"]),
                project.git("hash-object", "-w", "blob"),
            )
            project.git("update-index", "--add", "--replace", "--cacheinfo", f"{mode},{blob},{name}")
        commits.append(project.git("commit-tree", project.git("write-tree"), "-p", ["HEAD", *commits][-1], "-m", "."))
    project.git("update-ref", "HEAD", commits[-1])

    async def compare():
        source = (await Repository(project.root).source("result")).but(folder=folder)
        await (store := Store(source, MemoryBlobs())).fetch(source.head)
        for commit in commits:
            fresh = await Store(source, store.blobs).all_files(commit)
            assert list((await store.all_files(commit)).items()) == list(fresh.items())

    asyncio.run(compare())


def test_each_submission_stores_only_its_new_commits(project, tmp_path, monkeypatch):
    blobs, source = MemoryBlobs(), None
    project.commit({"large": LARGE})
    for step in range(3):
        project.commit({"small": str(step)}).git("branch", "-f", "result", "HEAD~")
        repository = Repository(project.root)
        source = asyncio.run(repository.packed(asyncio.run(repository.source("result")), blobs, earlier=source))
        asyncio.run(renew_parcels(blobs, source))
    assert blobs.size() < 1.1 * len(LARGE)
    assert read_elsewhere(source, blobs, source.head, "large", tmp_path / "node", monkeypatch) == LARGE


def test_a_store_drops_what_is_long_unused_once_nobody_holds_it(project):
    source, blobs = asyncio.run(Repository(project.commit({"a": ""}).root).source(None)), MemoryBlobs()

    async def scenario():
        await (first := Store(source, blobs)).fetch(source.head)
        tree = await first.tree(source.head.commit)
        old, new = [await first.work(await first.edit(tree, {"a": text}), source.head) for text in (b"old", b"new")]
        for aged in (first.root / "store.lock", first.git.git_dir / "whole" / old.commit):
            os.utime(aged, (0, 0))

        async def present():
            await (store := Store(source, blobs)).fetch()
            return await store.git.present([old.commit, new.commit])

        assert await present() == [old.commit, new.commit]
        del first
        gc.collect()
        assert await present() == [new.commit]
        await (again := Store(source, blobs)).fetch(old)
        assert await again.git.read(old.commit, "a") == b"old"

    asyncio.run(scenario())
