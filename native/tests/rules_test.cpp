#include "rules.hpp"

#include <stdexcept>

#include "check.hpp"

using namespace greenline;

namespace {

std::u32string found(const Pattern& pattern, std::u32string_view text) {
  const auto span = pattern.find(text);
  return span ? std::u32string(text.substr(span->begin, span->end - span->begin)) : U"(none)";
}

std::u32string found(std::u32string_view source, std::u32string_view text) { return found(Pattern(source), text); }

void a_pattern_finds_the_first_and_longest_match() {
  CHECK(found(U"migrat(e|ion)s?", U"Run the MIGRATIONS now") == U"MIGRATIONS");
  CHECK(found(U"b|abc", U"xabc") == U"abc");
  CHECK(found(U"\\d{2,3}", U"1 12345") == U"123");
  CHECK(found(U"[^a-c\\s]+", U"AB cde-f") == U"de-f");
  CHECK(found(U"[]a-]+", U"x]-a") == U"]-a");
  CHECK(found(U"^- .*$", U"title\n- one\n- two") == U"- one");
  CHECK(found(U"\\bcat\\b", U"concatenate") == U"(none)");
  CHECK(found(U"(a*)*b", U"aab") == U"aab");
}

void a_keyword_matches_whole_words_across_any_space() {
  CHECK(found(Pattern::keyword(U" race condition "), U"a Race\n  condition.") == U"Race\n  condition");
  CHECK(found(Pattern::keyword(U"auth"), U"the author") == U"(none)");
  CHECK(found(Pattern::keyword(U"c++"), U"in C++, please") == U"C++");
  CHECK(found(Pattern::keyword(U"caf"), U"café") == U"(none)");
  CHECK(found(Pattern::keyword(U"加密"), U"把密码加密后保存") == U"加密");
}

void a_faulty_pattern_is_refused() {
  for (auto source : {U"(a", U"a)", U"[a", U"*a", U"a**", U"a{3,2}", U"a{2", U"[z-a]", U"a\\", U"(?=a)", U"(a)\\1",
                      U"(a{1000}){1000}"})
    CHECK_THROWS(Pattern(source), std::invalid_argument);
  CHECK_THROWS(Pattern(std::u32string(100000, '(')), std::invalid_argument);
  CHECK_THROWS(Pattern::keyword(U"  "), std::invalid_argument);
}

void long_text_needs_no_stack_and_no_backtracking() {
  const std::u32string text(300000, 'a');
  CHECK(!Pattern(U"(a|aa)+b").find(text));
  CHECK(Pattern(U"(a|b)*").find(text)->end == text.size());
}

void a_rule_needs_its_size_and_one_of_its_patterns() {
  const std::vector<Rule> rules{{{Pattern(U"x"), Pattern(U"tw.")}}, {{}, 4}, {{Pattern(U"one")}, 0, 2}, {{}, 3, 3}};
  const auto matches = match(rules, U" one\ttwo  three\n");
  CHECK(matches.size() == 2);
  CHECK(matches[0].rule == 0 && matches[0].found == U"two");
  CHECK(matches[1].rule == 3 && matches[1].found.empty());
  CHECK(count_words(U"") == 0);
}

}  // namespace

int main() {
  a_pattern_finds_the_first_and_longest_match();
  a_keyword_matches_whole_words_across_any_space();
  a_faulty_pattern_is_refused();
  long_text_needs_no_stack_and_no_backtracking();
  a_rule_needs_its_size_and_one_of_its_patterns();
}
