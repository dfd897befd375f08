"""A trace is kept only for as long as the files on its way stay the same."""

import asyncio

from greenline.gate.commands.trace import trace
from greenline.git.store import Blob
from greenline.git.tree import Tree


def traced(command, files):
    tree = Tree(None, {path: Blob("100644", text) for path, text in files.items()})
    tree._texts = files
    return asyncio.run(trace(tree, command))


def test_a_change_beside_the_way_keeps_the_trace():
    first = traced("bash go.sh", {"go.sh": "pytest a.py", "a.py": "1"})
    assert traced("bash go.sh", {"go.sh": "pytest a.py", "a.py": "1", "other.py": ""}) is first


def test_an_edited_script_is_followed_again():
    assert traced("bash go.sh", {"go.sh": "pytest"}).runners == ["pytest"]
    assert traced("bash go.sh", {"go.sh": "jest"}).runners == ["jest"]


def test_a_file_or_a_folder_that_appears_is_seen():
    command = "cd sub && pytest test_a.py"
    assert traced(command, {}).absent == {"test_a.py"}
    assert traced(command, {"sub/other": ""}).absent == {"sub/test_a.py"}
    assert traced(command, {"sub/test_a.py": ""}).judges == {"sub/test_a.py"}


def test_a_new_file_that_a_pattern_takes_in_is_seen():
    files = {"Makefile": "include *.mk\n"}
    assert traced("make test", files).runners == []
    assert traced("make test", files | {"rules.mk": "test:\n\tpytest\n"}).runners == ["pytest"]
