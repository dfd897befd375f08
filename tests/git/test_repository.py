"""The user's repository."""

import asyncio

import pytest

from greenline.errors import Refusal
from greenline.git.repository import Repository


def test_a_folder_that_is_no_checkout_is_refused_with_its_own_cure(project, tmp_path):
    project.git("init", "-q", "--bare", str(tmp_path / "bare"))
    (tmp_path / "plain").mkdir()
    for name, words in {"missing": "there is no folder", "bare": "Clone it", "plain": "Run `git init`"}.items():
        with pytest.raises(Refusal, match=words):
            Repository(tmp_path / name)


def test_a_snapshot_holds_the_working_files_and_leaves_the_index_alone(project):
    project.commit({".gitignore": "ignored\n", "edited": "old"}).write({"edited": "new", "added": "", "ignored": ""})
    index = (project.root / ".git/index").read_bytes()
    tree = asyncio.run(Repository(project.root).snapshot())
    assert project.files(tree) == {".gitignore", "edited", "added"}
    assert project.show("edited", tree) == "new"
    assert (project.root / ".git/index").read_bytes() == index
