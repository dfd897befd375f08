"""What spares a running program's workspace a snapshot when nothing in it has changed."""

import os

from greenline.sandbox.folders import fingerprint


def test_files_that_were_just_written_have_none(tmp_path, monkeypatch):
    monkeypatch.setattr("greenline.sandbox.folders._COARSEST_TICK_NS", 3600 * 10**9)
    assert fingerprint(tmp_path, ()) is None


def test_it_changes_with_an_edit_that_keeps_size_and_date_and_not_with_a_skipped_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("greenline.sandbox.folders._COARSEST_TICK_NS", -(10**9))
    for folder in ("src", ".git"):
        (tmp_path / folder).mkdir()
    (file := tmp_path / "src/a").write_text("1")
    first, was = fingerprint(tmp_path, [".git"]), file.stat()
    (tmp_path / ".git/index").touch()
    assert first is not None and fingerprint(tmp_path, [".git"]) == first
    while file.stat().st_ctime_ns == was.st_ctime_ns:
        file.write_text("2")
        os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert fingerprint(tmp_path, [".git"]) != first
