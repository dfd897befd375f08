// Regular expressions in time proportional to pattern × text, and in stack space that the text cannot grow.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace greenline {

struct Span {
  std::size_t begin, end;
};

bool is_space(char32_t c);

// Literals, `.`, classes, \d \w \s \b and their opposites, ^ and $ at lines, groups, `|`, and * + ? {m,n}.
// ASCII letters match in either case.
class Pattern {
 public:
  // Throws std::invalid_argument, which says what is wrong.
  explicit Pattern(std::u32string_view source);
  // Whole words, with any white space between them.
  static Pattern keyword(std::u32string_view words);

  // The match that starts first, as long as it can be.
  std::optional<Span> find(std::u32string_view text) const;

 private:
  enum class Op { take, fork, jump, line_start, line_end, boundary, no_boundary, word_edge };
  struct Step {
    Op op;
    int offset = 0;  // of `fork` and `jump`; relative, so that code can be copied for a repeat
    bool negated = false;
    std::vector<std::pair<char32_t, char32_t>> ranges = {};
    std::u32string classes = {};  // the letters of \d, \W and the like
    bool takes(char32_t c) const;
    bool holds(std::u32string_view text, std::size_t at) const;
  };
  using Code = std::vector<Step>;
  class Parser;

  Pattern() = default;
  Code code_;
};

}  // namespace greenline
