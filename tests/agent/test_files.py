"""Edits keep what an editor would keep."""

import pytest

from greenline.agent import files
from greenline.agent.tool import ToolFailed


def edited(tmp_path, content, old, new):
    file = tmp_path / "file"
    file.write_bytes(content)
    file.chmod(0o755)
    files.write(file, files.replace(files.read(file), old, new), exact=True)
    assert file.stat().st_mode & 0o777 == 0o755
    return file.read_bytes()


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\n", "b\nc", "d\ne", b"a\r\nd\ne\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"\tif a:\n\t\tb", "b", "c", b"\tif a:\n\t\tc"),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n"),
    ],
)
def test_an_edit_keeps_line_endings_bom_tabs_encoding_and_mode(tmp_path, content, old, new, result):
    assert edited(tmp_path, content, old, new) == result


@pytest.mark.parametrize(
    ("old", "new", "help"),
    [
        ("total", "x", "matches 2 places"),
        ("total = 9", "return total", "`new` already is"),
        ("totals = 1", "x", "nearest lines are:\ntotal = 1"),
        ("@@@", "x", "It begins:\ntotal = 1\nreturn total"),
        ("total = 1", "total = 1", "nothing would change"),
        ("", "x", "write_file"),
    ],
)
def test_a_failed_edit_says_what_would_help(tmp_path, old, new, help):
    with pytest.raises(ToolFailed, match=help):
        edited(tmp_path, b"total = 1\nreturn total\n", old, new)


def test_an_edit_of_a_missing_file_names_the_tool_that_makes_one(tmp_path):
    with pytest.raises(ToolFailed, match="write_file makes one"):
        files.edit(tmp_path / "missing", "a", "b")


def test_a_whole_file_takes_the_form_of_the_one_that_it_replaces(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"\xef\xbb\xbfa\r\n")
    files.write(file, "b\nc\n")
    assert file.read_bytes() == b"\xef\xbb\xbfb\r\nc\r\n"


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("shift_jis", "日本語")])
def test_a_file_in_another_encoding_takes_ascii_edits_and_nothing_that_would_mix_encodings(tmp_path, encoding, word):
    (file := tmp_path / "old.php").write_bytes(f"// {word}\n$n = 1;\n".encode(encoding))
    text, note = files.show(file)
    assert "\\x" in text and "not UTF-8" in note
    for change in (lambda: files.edit(file, "1", "'año'"), lambda: files.write(file, "// caf?\n")):
        with pytest.raises(ToolFailed, match="not UTF-8"):
            change()
    files.edit(file, "= 1", "= 2")
    assert file.read_bytes().decode(encoding) == f"// {word}\n$n = 2;\n"


@pytest.mark.parametrize(
    ("first", "last", "shown"),
    [
        (1, 0, "a\nb\nc\n"),
        (2, 2, "b\n[the file goes on to line 3; read it with first_line=3]"),
        (3, 99, "c\n"),
        (-5, 3, "a\nb\nc\n"),
    ],
)
def test_a_range_of_lines_is_shown_with_where_the_file_goes_on(first, last, shown):
    assert files.lines_of("a\nb\nc\n", first, last) == shown


@pytest.mark.parametrize(("first", "last", "why"), [(4, 0, "ends at line 3"), (3, 2, "before first_line")])
def test_a_range_that_holds_no_line_is_refused(first, last, why):
    with pytest.raises(ToolFailed, match=why):
        files.lines_of("a\nb\nc\n", first, last)
