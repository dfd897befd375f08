#include "../budget.hpp"

#include <cmath>
#include <random>
#include <stdexcept>
#include <vector>

#include "check.hpp"

using namespace greenline;

namespace {

const Amount kFree{kNoCap, kNoCap};

// Input costs a dollar for 1,024 tokens, and output twice that, so that every sum is exact.
Estimate call_of(double input, std::int64_t least, std::int64_t most) {
  return {{input, input / 1024}, {1, 2.0 / 1024}, least, most};
}

Ledger capped(Amount batch, Amount feature = kFree) {
  Ledger ledger;
  ledger.set_caps(batch, feature);
  return ledger;
}

void with_no_cap_every_call_gets_its_whole_reply() {
  Ledger ledger;
  CHECK(ledger.reserve("1", "A", call_of(1e12, 1, 500)).output == 500);
  CHECK(ledger.reserve("2", "A", call_of(1e12, 1, 500)).output == 500);
}

void a_call_waits_for_open_ones_and_goes_when_they_cost_less() {
  Ledger ledger = capped({1000, kNoCap});
  CHECK(ledger.reserve("1", "A", call_of(100, 10, 500)).amount.tokens == 600);
  CHECK(ledger.reserve("2", "B", call_of(100, 10, 500)).verdict == Verdict::wait);
  ledger.settle("1", "A", {150, 0});
  CHECK(ledger.reserve("2", "B", call_of(100, 10, 500)).output == 500);
}

void a_lone_call_has_its_reply_shortened_to_the_tightest_cap() {
  CHECK(capped({300, kNoCap}).reserve("1", "A", call_of(100, 10, 500)).output == 200);
  CHECK(capped({900, 0.5}).reserve("1", "A", call_of(256, 10, 500)).output == 128);
  CHECK(capped(kFree, {110, kNoCap}).reserve("1", "A", call_of(100, 10, 500)).output == 10);
}

void a_refusal_names_its_cap_and_holds_nothing() {
  const Estimate estimate = call_of(100, 10, 500);
  CHECK(capped({kNoCap, 0.1}).reserve("1", "A", estimate).verdict == Verdict::batch_dollars);
  CHECK(capped(kFree, {109, kNoCap}).reserve("1", "A", estimate).verdict == Verdict::feature_tokens);
  CHECK(capped(kFree, {kNoCap, 0.1}).reserve("1", "A", estimate).verdict == Verdict::feature_dollars);
  Ledger ledger = capped({109, kNoCap});
  const Decision refused = ledger.reserve("1", "A", estimate);
  CHECK(refused.verdict == Verdict::batch_tokens && refused.amount.tokens == 110 && ledger.batch().open == 0);
}

void one_features_cap_does_not_hold_up_another() {
  Ledger ledger = capped(kFree, {400, kNoCap});
  ledger.settle("0", "A", {350, 0});
  CHECK(ledger.reserve("1", "A", call_of(100, 10, 500)).verdict == Verdict::feature_tokens);
  CHECK(ledger.reserve("2", "B", call_of(100, 10, 500)).output == 300);
  CHECK(ledger.reserve("3", "C", call_of(100, 10, 500)).output == 300);
}

void a_lost_call_counts_in_full_until_it_settles_and_then_once() {
  Ledger ledger;
  ledger.hold("1", "A", {600, 2});
  ledger.lose("1");
  ledger.lose("1");
  CHECK(ledger.batch().spent.tokens == 600 && ledger.feature("A").lost.dollars == 2 && ledger.batch().open == 0);
  ledger.settle("1", "A", {150, 1});
  ledger.settle("1", "A", {150, 1});
  ledger.lose("1");
  ledger.hold("1", "A", {600, 2});
  CHECK(ledger.batch().spent.tokens == 150 && ledger.batch().lost.tokens == 0 && ledger.batch().open == 0);
}

void unsound_figures_are_refused() {
  Ledger ledger;
  CHECK_THROWS(ledger.settle("1", "A", {-1, 0}), std::invalid_argument);
  CHECK_THROWS(ledger.hold("1", "A", {0, std::nan("")}), std::invalid_argument);
  CHECK_THROWS(ledger.set_caps({std::nan(""), 1}, kFree), std::invalid_argument);
  CHECK_THROWS(ledger.reserve("1", "A", call_of(1, 9, 8)), std::invalid_argument);
  ledger.hold("1", "A", {1, 0});
  CHECK_THROWS(ledger.reserve("1", "A", call_of(1, 1, 1)), std::invalid_argument);
}

void no_order_of_calls_passes_a_cap() {
  struct Open {
    std::string call, feature;
    Amount held;
  };
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Amount batch{5000.0 + random() % 20000, 5.0 + random() % 30}, each{3000.0 + random() % 9000, 9};
    Ledger ledger = capped(batch, each);
    std::vector<Open> open;
    for (int step = 0; step < 300; ++step) {
      const std::string call = std::to_string(step), feature(1, static_cast<char>('A' + random() % 4));
      if (open.empty() || random() % 2) {
        const Decision decision = ledger.reserve(call, feature, call_of(random() % 900, 16, 16 + random() % 2000));
        if (decision.verdict == Verdict::granted) open.push_back({call, feature, decision.amount});
        CHECK(decision.verdict != Verdict::wait || !open.empty());
      } else {
        std::swap(open[random() % open.size()], open.back());
        const Open& ended = open.back();
        const double share = (random() % 5) / 4.0;
        if (random() % 8 == 0) ledger.lose(ended.call);
        if (random() % 16)
          ledger.settle(ended.call, ended.feature, {ended.held.tokens * share, ended.held.dollars * share});
        ledger.lose(ended.call);
        open.pop_back();
      }
      for (const auto& [account, cap] : {std::pair{ledger.batch(), batch}, std::pair{ledger.feature(feature), each}}) {
        CHECK(account.spent.tokens + account.held.tokens <= cap.tokens);
        CHECK(account.spent.dollars + account.held.dollars <= cap.dollars);
      }
    }
  }
}

}  // namespace

int main() {
  with_no_cap_every_call_gets_its_whole_reply();
  a_call_waits_for_open_ones_and_goes_when_they_cost_less();
  a_lone_call_has_its_reply_shortened_to_the_tightest_cap();
  a_refusal_names_its_cap_and_holds_nothing();
  one_features_cap_does_not_hold_up_another();
  a_lost_call_counts_in_full_until_it_settles_and_then_once();
  unsound_figures_are_refused();
  no_order_of_calls_passes_a_cap();
}
