// Which routing rules a feature's text meets: by keywords, patterns and size.
#pragma once

#include <limits>

#include "pattern.hpp"

namespace greenline {

struct Rule {
  std::vector<Pattern> patterns;  // one of them must match, if there are any
  std::size_t min_words = 0;
  std::size_t max_words = std::numeric_limits<std::size_t>::max();
};

struct Match {
  std::size_t rule;
  std::u32string found;  // what a pattern matched
};

std::size_t count_words(std::u32string_view text);

// In the order of the rules.
std::vector<Match> match(const std::vector<Rule>& rules, std::u32string_view text);

}  // namespace greenline
