#include "budget.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace greenline {
namespace {

void require_sound(Amount amount) {
  for (const double figure : {amount.tokens, amount.dollars})
    if (!std::isfinite(figure) || figure < 0) throw std::invalid_argument("an amount must be finite and not negative");
}

void add(Amount& sum, Amount amount, double times) {
  sum.tokens += amount.tokens * times;
  sum.dollars += amount.dollars * times;
}

Amount cost_of(const Estimate& estimate, std::int64_t output) {
  Amount cost = estimate.input;
  add(cost, estimate.per_output, static_cast<double>(output));
  return cost;
}

// The longest reply that `room` pays for; -1 if it does not even pay for the input.
std::int64_t longest(double room, const Estimate& estimate, double Amount::*unit) {
  const double left = room - estimate.input.*unit, each = estimate.per_output.*unit;
  if (left < 0) return -1;
  if (left >= each * static_cast<double>(estimate.most)) return estimate.most;
  return static_cast<std::int64_t>(left / each);
}

}  // namespace

void Ledger::set_caps(Amount batch, Amount feature) {
  for (const double cap : {batch.tokens, batch.dollars, feature.tokens, feature.dollars})
    if (!(cap >= 0)) throw std::invalid_argument("a cap must not be negative");
  batch_cap_ = batch;
  feature_cap_ = feature;
}

Decision Ledger::reserve(const std::string& call, const std::string& name, const Estimate& estimate) {
  require_sound(estimate.input);
  require_sound(estimate.per_output);
  if (estimate.least < 1 || estimate.least > estimate.most) throw std::invalid_argument("least must be 1 to most");
  if (calls_.count(call)) throw std::invalid_argument("the call " + call + " is already in the ledger");

  const Account own = feature(name);
  const struct {
    const Account& account;
    Amount cap;
    double Amount::*unit;
    Verdict refusal;
  } limits[] = {{batch_, batch_cap_, &Amount::dollars, Verdict::batch_dollars},
                {batch_, batch_cap_, &Amount::tokens, Verdict::batch_tokens},
                {own, feature_cap_, &Amount::dollars, Verdict::feature_dollars},
                {own, feature_cap_, &Amount::tokens, Verdict::feature_tokens}};

  const Amount least = cost_of(estimate, estimate.least);
  std::int64_t output = estimate.most;
  bool crowded = false;
  for (const auto& [account, cap, unit, refusal] : limits) {
    const double room = cap.*unit - account.spent.*unit;
    if (longest(room, estimate, unit) < estimate.least) return {refusal, 0, least};
    const std::int64_t fits = longest(room - account.held.*unit, estimate, unit);
    crowded |= fits < estimate.most && account.open > 0;
    output = std::min(output, fits);
  }
  if (crowded) return {Verdict::wait, 0, least};
  const Amount amount = cost_of(estimate, output);
  hold(call, name, amount);
  return {Verdict::granted, output, amount};
}

void Ledger::hold(const std::string& call, const std::string& feature, Amount amount) {
  require_sound(amount);
  const auto [entry, added] = calls_.try_emplace(call, Call{feature, amount, State::open});
  if (added) book(entry->second, 1);
}

void Ledger::lose(const std::string& call) {
  const auto entry = calls_.find(call);
  if (entry == calls_.end() || entry->second.state != State::open) return;
  book(entry->second, -1);
  entry->second.state = State::lost;
  book(entry->second, 1);
}

void Ledger::settle(const std::string& call, const std::string& feature, Amount cost) {
  require_sound(cost);
  if (const auto entry = calls_.find(call); entry != calls_.end()) {
    if (entry->second.state == State::settled) return;
    book(entry->second, -1);
  }
  book(calls_[call] = Call{feature, cost, State::settled}, 1);
}

Account Ledger::feature(const std::string& name) const {
  const auto entry = features_.find(name);
  return entry == features_.end() ? Account{} : entry->second;
}

void Ledger::book(const Call& call, int sign) {
  for (Account* account : {&batch_, &features_[call.feature]}) {
    add(call.state == State::open ? account->held : account->spent, call.amount, sign);
    if (call.state == State::lost) add(account->lost, call.amount, sign);
    if (call.state == State::open) account->open += sign;
    if (account->open == 0) account->held = {};  // so that rounding never builds up
  }
}

}  // namespace greenline
