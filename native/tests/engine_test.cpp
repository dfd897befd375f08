#include "../engine.hpp"

#include <random>

#include "check.hpp"

using namespace greenline;
using Ids = std::vector<Id>;

namespace {

constexpr int kPass = 0, kFail = 1;
const Node kStep{1, 0, Join::any, false}, kAll{1, 0, Join::all, false};

Ids drained(Engine& engine, Event::Kind kind = Event::started) {
  Ids nodes;
  for (const Event& event : engine.drain())
    if (event.kind == kind) nodes.push_back(event.node);
  return nodes;
}

Ids after(Engine& engine, Id node, Id visit, int outcome) {
  CHECK(engine.finish(node, visit, outcome));
  return drained(engine);
}

void the_longest_remaining_path_goes_first_and_there_are_no_waves() {
  Engine engine(2);
  engine.add({{5}, {1}, {9}, {5, -1}}, {{1, 2}});
  CHECK(drained(engine) == Ids{1, 3});
  CHECK(after(engine, 1, 1, kPass) == Ids{2});
  CHECK(after(engine, 3, 1, kPass) == Ids{0});
}

void joins_wait_for_all_or_start_once_for_any() {
  Engine engine;
  engine.add({kAll, kAll, kAll, kStep}, {{0, 2}, {1, 2}, {0, 3}, {1, 3}});
  CHECK(drained(engine) == Ids{0, 1});
  CHECK(after(engine, 0, 1, kPass) == Ids{3});
  CHECK(after(engine, 3, 1, kPass).empty());
  CHECK(after(engine, 1, 1, kPass) == Ids{2});
}

void a_return_edge_stops_at_its_limit_and_falls_through() {
  Engine engine;
  engine.add({kAll, kStep, kStep}, {{0, 1}, {1, 0, kFail, 2}, {1, 2, kFail}});
  engine.drain();
  for (Id visit = 1; visit <= 3; ++visit) {
    CHECK(after(engine, 0, visit, kPass) == Ids{1});
    CHECK(after(engine, 1, visit, kFail) == Ids{visit < 3 ? 0 : 2});
  }
}

void an_outer_loop_gives_the_inner_one_its_count_back() {
  Engine engine;
  engine.add({kAll, kStep}, {{0, 1}, {1, 1, kFail, 1}, {1, 0, kFail, 1}});
  engine.drain();
  CHECK(after(engine, 0, 1, kPass) == Ids{1});
  CHECK(after(engine, 1, 1, kFail) == Ids{1});
  CHECK(after(engine, 1, 2, kFail) == Ids{0});
  CHECK(after(engine, 0, 2, kPass) == Ids{1});
  CHECK(after(engine, 1, 3, kFail) == Ids{1});
  CHECK(engine.finish(1, 4, kFail));
  CHECK(drained(engine, Event::ended) == Ids{1});
}

void a_join_inside_a_loop_waits_for_this_rounds_branches() {
  Engine engine;
  engine.add({kAll, kStep, kStep, kStep, kAll}, {{0, 1}, {0, 2}, {2, 3}, {1, 4}, {3, 4}, {4, 0, kFail, 1}});
  engine.drain();
  for (Id visit = 1; visit <= 2; ++visit) {
    CHECK(after(engine, 0, visit, kPass) == Ids{1, 2});
    CHECK(after(engine, 1, visit, kPass).empty());
    CHECK(after(engine, 2, visit, kPass) == Ids{3});
    CHECK(after(engine, 3, visit, kPass) == Ids{4});
    CHECK(after(engine, 4, visit, kFail) == (visit == 1 ? Ids{0} : Ids{}));
  }
}

void late_and_double_outcomes_are_dropped() {
  Engine engine;
  engine.add({{}}, {});
  engine.drain();
  engine.reset(0);
  engine.drain();
  CHECK(!engine.finish(0, 1, kPass));
  CHECK(engine.finish(0, 2, kPass));
  CHECK(!engine.finish(0, 2, kPass));
}

void cancelling_stops_children_and_holds_dependents_until_a_reset() {
  Engine engine;
  engine.add({{}, {}}, {{0, 1}});
  engine.drain();
  engine.add({{1, 0, Join::all, false, 0}}, {});
  CHECK(drained(engine) == Ids{2});
  engine.cancel(0);
  CHECK(drained(engine, Event::cancelled) == Ids{0, 2});
  CHECK(engine.state(1) == State::waiting && engine.occupied() == 0);
  engine.reset(0);
  CHECK(drained(engine) == Ids{0});
  CHECK(after(engine, 0, 2, kPass) == Ids{1});
}

void a_cycle_is_refused_whole_with_its_path() {
  Engine engine;
  engine.add({{}, {}, {}}, {{0, 1}, {1, 2}});
  Ids path;
  try {
    engine.add({{}}, {{2, 3}, {3, 1}});
  } catch (const Cycle& cycle) {
    path = cycle.path;
  }
  CHECK(path == Ids{1, 2, 3, 1});
  CHECK(engine.graph().size() == 3);
  CHECK_THROWS(engine.add({}, {{0, 7}}), std::out_of_range);
  CHECK_THROWS(engine.add({{-1}}, {}), std::invalid_argument);
  CHECK_THROWS(engine.cancel(-1), std::out_of_range);
}

void a_long_chain_needs_no_stack() {
  constexpr Id kLength = 100'000;
  std::vector<Edge> edges{{kLength - 1, 0, kFail, 1}};
  for (Id node = 1; node < kLength; ++node) edges.push_back({node - 1, node});
  Engine engine;
  engine.add(std::vector<Node>(kLength), edges);
  CHECK(engine.graph().rank(0) == kLength);
  engine.drain();
  for (Id node = 0; node + 1 < kLength; ++node) after(engine, node, 1, kPass);
  CHECK(after(engine, kLength - 1, 1, kFail) == Ids{0});
}

// For the sanitizers: no order of calls may break memory, or the count of places.
void any_calls_keep_the_count_of_places() {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    Engine engine(3);
    engine.add({{}, {}, kStep}, {});
    std::vector<Id> visits(200);
    std::vector<std::pair<Id, Id>> groups;
    for (int step = 0; step < 150; ++step) {
      const Id size = engine.graph().size(), a = random() % size, b = random() % size;
      const int outcome = random() % 2, limit = static_cast<int>(random() % 4) - 2;
      const Node node{1, 0, outcome ? Join::any : Join::all, limit < 0, limit ? kNone : a};
      try {
        switch (random() % 10) {
          case 0:
            engine.add({node}, {{a, size, outcome}, {size, b, kFail, limit}});
            break;
          case 1:
            engine.cancel(a);
            break;
          case 2:
            engine.reset(a);
            break;
          case 3:
            engine.detach(a);
            break;
          case 4:
            engine.exclude(a, b);
            break;
          case 5:
            engine.enter(a);
            break;
          case 6:
            engine.add({node}, {});
            engine.group(size, a);
            groups.emplace_back(size, a);
            break;
          default:
            engine.finish(a, visits[a], outcome);
        }
      } catch (const Cycle&) {
        CHECK(engine.graph().size() == size);
      }
      for (const Event& event : engine.drain())
        if (event.kind == Event::started) visits[event.node] = event.detail;
      int running = 0;
      for (Id id = 0; id < engine.graph().size(); ++id)
        running += engine.state(id) == State::running && engine.graph().node(id).capped;
      CHECK(running == engine.occupied() && running <= 3);
      for (auto [one, other] : groups)
        CHECK(engine.state(one) != State::running || engine.state(other) != State::running);
    }
  }
}

}  // namespace

int main() {
  the_longest_remaining_path_goes_first_and_there_are_no_waves();
  joins_wait_for_all_or_start_once_for_any();
  a_return_edge_stops_at_its_limit_and_falls_through();
  an_outer_loop_gives_the_inner_one_its_count_back();
  a_join_inside_a_loop_waits_for_this_rounds_branches();
  late_and_double_outcomes_are_dropped();
  cancelling_stops_children_and_holds_dependents_until_a_reset();
  a_cycle_is_refused_whole_with_its_path();
  a_long_chain_needs_no_stack();
  any_calls_keep_the_count_of_places();
}
