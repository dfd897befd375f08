#include "rules.hpp"

namespace greenline {

std::size_t count_words(std::u32string_view text) {
  std::size_t words = 0;
  for (std::size_t at = 0; at < text.size(); ++at) words += !is_space(text[at]) && (at == 0 || is_space(text[at - 1]));
  return words;
}

std::vector<Match> match(const std::vector<Rule>& rules, std::u32string_view text) {
  const std::size_t words = count_words(text);
  std::vector<Match> matches;
  for (std::size_t at = 0; at < rules.size(); ++at) {
    const Rule& rule = rules[at];
    if (words < rule.min_words || words > rule.max_words) continue;
    if (rule.patterns.empty()) matches.push_back({at, {}});
    for (const Pattern& pattern : rule.patterns)
      if (const auto span = pattern.find(text)) {
        matches.push_back({at, std::u32string(text.substr(span->begin, span->end - span->begin))});
        break;
      }
  }
  return matches;
}

}  // namespace greenline
