#include "pattern.hpp"

#include <algorithm>
#include <stdexcept>

namespace greenline {
namespace {

constexpr int kDeepest = 50;
constexpr std::size_t kLongest = 20000;
constexpr int kEndless = -1;

bool is_digit(char32_t c) { return c >= '0' && c <= '9'; }
bool is_letter(char32_t c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
// Beyond Latin-1's signs, all but punctuation and symbols counts as a letter.
bool is_word(char32_t c) {
  return is_letter(c) || is_digit(c) || c == '_' || (c >= 0xC0 && (c < 0x2000 || c > 0x303F));
}
// Chinese and Japanese put no space between words.
bool is_unspaced(char32_t c) { return c > 0x303F && c < 0xA000; }
bool one_of(char32_t c, std::u32string_view all) { return all.find(c) != all.npos; }

bool in_class(char32_t name, char32_t c) {
  const char32_t lower = name | 32;
  return (lower == 'd' ? is_digit(c) : lower == 'w' ? is_word(c) : is_space(c)) == (name == lower);
}

}  // namespace

bool is_space(char32_t c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == 0xA0 || c == 0x3000; }

bool Pattern::Step::takes(char32_t c) const {
  const char32_t twin = is_letter(c) ? c ^ 32 : c;
  for (auto [low, high] : ranges)
    if ((c >= low && c <= high) || (twin >= low && twin <= high)) return !negated;
  return std::any_of(classes.begin(), classes.end(), [&](char32_t name) { return in_class(name, c); }) != negated;
}

bool Pattern::Step::holds(std::u32string_view text, std::size_t at) const {
  const char32_t before = at ? text[at - 1] : U'\n', after = at < text.size() ? text[at] : U'\n';
  if (op == Op::line_start) return before == '\n';
  if (op == Op::line_end) return after == '\n' || after == '\r';
  if (op == Op::word_edge) return !is_word(before) || !is_word(after) || is_unspaced(before) || is_unspaced(after);
  return (is_word(before) != is_word(after)) == (op == Op::boundary);
}

class Pattern::Parser {
 public:
  explicit Parser(std::u32string_view source) : rest_(source) {}

  Code whole() {
    Code code = choice(0);
    if (!rest_.empty()) fail("a ) closes nothing");
    return code;
  }

 private:
  [[noreturn]] static void fail(const char* why) { throw std::invalid_argument(why); }
  static int size(const Code& code) { return static_cast<int>(code.size()); }

  static void append(Code& code, const Code& more) {
    if (code.size() + more.size() > kLongest) fail("it is too long");
    code.insert(code.end(), more.begin(), more.end());
  }

  bool sees(std::u32string_view any) const { return !rest_.empty() && one_of(rest_.front(), any); }
  bool eat(char32_t c) { return !rest_.empty() && rest_.front() == c && (rest_.remove_prefix(1), true); }

  char32_t next(const char* missing) {
    if (rest_.empty()) fail(missing);
    const char32_t c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  Code choice(int depth) {
    if (depth > kDeepest) fail("its groups are nested too deeply");
    Code code = sequence(depth);
    while (eat('|')) {
      const Code other = sequence(depth);
      code.insert(code.begin(), {Op::fork, size(code) + 2});
      code.push_back({Op::jump, size(other) + 1});
      append(code, other);
    }
    return code;
  }

  Code sequence(int depth) {
    Code code;
    while (!rest_.empty() && !sees(U"|)")) append(code, repeated(atom(depth)));
    return code;
  }

  Code atom(int depth) {
    if (sees(U"*+?{")) fail("a *, +, ? or { has nothing to repeat");
    if (eat('^')) return {{Op::line_start}};
    if (eat('$')) return {{Op::line_end}};
    if (eat('.')) return {{Op::take, 0, true, {{U'\n', U'\n'}}}};
    if (eat('[')) return {set()};
    if (eat('(')) {
      if (eat('?') && !eat(':')) fail("of the (? forms, only (?: is known; case is always ignored");
      Code code = choice(depth + 1);
      if (!eat(')')) fail("a ( is never closed");
      return code;
    }
    if (rest_.substr(0, 2) == U"\\b" || rest_.substr(0, 2) == U"\\B") {
      rest_.remove_prefix(1);
      return {{next("") == 'b' ? Op::boundary : Op::no_boundary}};
    }
    Step step{Op::take};
    if (const auto c = member(step)) step.ranges.emplace_back(*c, *c);
    return {step};
  }

  // One character, or nothing for a class such as \d, which is added to `step`.
  std::optional<char32_t> member(Step& step) {
    if (!eat('\\')) return next("a [ is never closed");
    const char32_t c = next("it ends with a \\");
    if (one_of(c, U"dwsDWS")) return step.classes += c, std::nullopt;
    if (one_of(c, U"ntr")) return c == 'n' ? U'\n' : c == 't' ? U'\t' : U'\r';
    if (is_letter(c) || is_digit(c))
      fail("of the escapes, only \\d \\w \\s \\b, their capitals, and \\n \\t \\r are known");
    return c;
  }

  Step set() {
    Step step{Op::take, 0, eat('^')};
    do {
      const auto low = member(step);
      if (!low) continue;
      const bool range = rest_.size() > 1 && rest_[1] != ']' && eat('-');
      const auto high = range ? member(step) : low;
      if (!high || *high < *low) fail("a range in [ ] runs backwards");
      step.ranges.emplace_back(*low, *high);
    } while (!eat(']'));
    return step;
  }

  int number(int otherwise) {
    if (!sees(U"0123456789")) return otherwise;
    int value = 0;
    while (sees(U"0123456789"))
      if ((value = value * 10 + static_cast<int>(next("") - '0')) > 1000) fail("a count in { } is above 1000");
    return value;
  }

  Code repeated(const Code& once) {
    if (!sees(U"*+?{")) return once;
    const char32_t sign = next("");
    int least = sign == '+', most = sign == '?' ? 1 : kEndless;
    if (sign == '{') {
      least = number(0);
      most = eat(',') ? number(kEndless) : least;
      if (!eat('}') || (most != kEndless && most < least)) fail("a count must look like {2}, {2,} or {2,5}");
    }
    eat('?');  // a lazy repeat matches the same texts
    Code code;
    for (int count = 0; count < least; ++count) append(code, once);
    for (int count = least; count < (most == kEndless ? least + 1 : most); ++count) {
      code.push_back({Op::fork, size(once) + 1 + (most == kEndless)});
      append(code, once);
    }
    if (most == kEndless) code.push_back({Op::jump, -size(once) - 1});
    return code;
  }

  std::u32string_view rest_;
};

Pattern::Pattern(std::u32string_view source) : code_(Parser(source).whole()) {}

Pattern Pattern::keyword(std::u32string_view words) {
  Pattern pattern;
  Code& code = pattern.code_;
  code.push_back({Op::word_edge});
  bool gap = false;
  for (char32_t c : words) {
    if (is_space(c)) {
      gap = code.size() > 1;
      continue;
    }
    if (std::exchange(gap, false)) code.insert(code.end(), {{Op::take, 0, false, {}, U"s"}, {Op::fork, -1}});
    code.push_back({Op::take, 0, false, {{c, c}}});
  }
  if (code.size() == 1) throw std::invalid_argument("it is empty");
  code.push_back({Op::word_edge});
  return pattern;
}

// Follows every way through the code at once. Threads stay ordered by where they began, and the earliest owns a step.
std::optional<Span> Pattern::find(std::u32string_view text) const {
  struct Thread {
    std::size_t step, begin;
  };
  std::vector<Thread> alive, taken;
  std::vector<std::size_t> visited(code_.size() + 1, text.npos), stack;
  std::optional<Span> found;
  for (std::size_t at = 0; at <= text.size() && !(found && alive.empty()); ++at) {
    if (!found) alive.push_back({0, at});
    for (const Thread& thread : alive) {
      if (found && thread.begin > found->begin) break;
      for (stack.push_back(thread.step); !stack.empty();) {
        const std::size_t index = stack.back();
        stack.pop_back();
        if (std::exchange(visited[index], at) == at) continue;
        if (index == code_.size()) {
          found = Span{thread.begin, at};
          continue;
        }
        const Step& step = code_[index];
        if (step.op == Op::take) {
          if (at < text.size() && step.takes(text[at])) taken.push_back({index + 1, thread.begin});
          continue;
        }
        if (step.op == Op::fork || step.op == Op::jump) stack.push_back(index + step.offset);
        if (step.op == Op::fork || (step.op != Op::jump && step.holds(text, at))) stack.push_back(index + 1);
      }
    }
    alive.swap(taken);
    taken.clear();
  }
  return found;
}

}  // namespace greenline
