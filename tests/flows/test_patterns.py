import pytest

from greenline.flows.patterns import keyword_finder, pattern_finder


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        ("migrat(e|ion)s?", "Run the MIGRATIONS now", "MIGRATIONS"),
        ("a|abc", "xabc", "abc"),
        (r"[^a-c\s]+", "AB cde-f", "de-f"),
        ("[]a-]+", "x]-a", "]-a"),
        ("^- .*$", "title\r\n- one\r\n- two", "- one"),
        (r"\bcat\b", "concatenate", None),
        (r"\büber\w+", "Eine ÜBERPRÜFUNG", " ÜBERPRÜFUNG"),
        (r"\büber", "darüber", None),
        (r"café\b", "un café", "café"),
        (r"[\w-]+\sx", "clé-été\xa0x", "clé-été\xa0x"),
        (r"a\\w", r"a\w", r"a\w"),
        ("b", "\ud800b", "b"),
        pytest.param("(a|aa)+b", "a" * 300_000, None, id="no backtracking"),
    ],
)
def test_a_pattern_finds_the_first_and_longest_match(pattern, text, found):
    assert pattern_finder(pattern)(text) == found


@pytest.mark.parametrize(
    ("keyword", "text", "found"),
    [
        (" race condition ", "a Race\n  condition.", "Race\n  condition"),
        ("auth", "the author", None),
        ("c++", "in C++, please", "C++"),
        ("caf", "café", None),
        ("加密", "把密码加密后保存", "加密"),
        ("xss", "防止XSS攻击", "XSS"),
    ],
)
def test_a_keyword_matches_whole_words_across_any_space(keyword, text, found):
    assert keyword_finder(keyword)(text) == found


@pytest.mark.parametrize("pattern", ["(a", "[a", "*a", "[z-a]", "a\\", "(?=a)", r"(a)\1", "(a{1000}){1000}"])
def test_a_faulty_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"\w"):
        pattern_finder(pattern)
