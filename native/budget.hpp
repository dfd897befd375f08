// The ledger of one batch. Each call holds its worst case before it is made, so calls in parallel cannot pass a cap.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <unordered_map>

namespace greenline {

struct Amount {
  double tokens = 0, dollars = 0;
};

constexpr double kNoCap = std::numeric_limits<double>::infinity();

// What a call may cost: `input`, and `per_output` for each token of a reply of `least` to `most` tokens.
struct Estimate {
  Amount input, per_output;
  std::int64_t least = 1, most = 1;
};

enum class Verdict { granted, wait, batch_tokens, batch_dollars, feature_tokens, feature_dollars };

struct Decision {
  Verdict verdict;
  std::int64_t output = 0;  // the reply's limit, if granted
  Amount amount;            // what is now held, or else the least that the call needs
};

struct Account {
  Amount spent;  // includes `lost`
  Amount lost;   // of calls whose real cost was never learned
  Amount held;
  int open = 0;
};

class Ledger {
 public:
  void set_caps(Amount batch, Amount feature);

  // Grants the whole reply if it fits. If not, it waits for open calls, which mostly cost far less than they hold.
  // With none open it shortens the reply to fit. It names a cap only where no settling could make room.
  Decision reserve(const std::string& call, const std::string& feature, const Estimate& estimate);

  // Holds an amount whatever the caps say, for a grant that is replayed.
  void hold(const std::string& call, const std::string& feature, Amount amount);

  // Counts what an open call holds as spent. A later `settle` corrects that.
  void lose(const std::string& call);

  // Counts a call's real cost, once. The call need not have been reserved.
  void settle(const std::string& call, const std::string& feature, Amount cost);

  const Account& batch() const { return batch_; }
  Account feature(const std::string& name) const;

 private:
  enum class State { open, lost, settled };
  struct Call {
    std::string feature;
    Amount amount;
    State state;
  };

  void book(const Call& call, int sign);

  Amount batch_cap_{kNoCap, kNoCap}, feature_cap_{kNoCap, kNoCap};
  Account batch_;
  std::unordered_map<std::string, Account> features_;
  std::unordered_map<std::string, Call> calls_;
};

}  // namespace greenline
