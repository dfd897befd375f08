// Progress through a graph: outcomes go in, and the edges taken and the nodes to start come out.
// It knows no clock and does no I/O, so the same calls always give the same events.
#pragma once

#include <limits>
#include <queue>
#include <unordered_map>
#include <vector>

#include "graph.hpp"

namespace greenline {

enum class State : std::uint8_t { waiting, ready, running, done, cancelled };

struct Event {
  enum Kind : int {
    started,    // detail: the visit, from 1
    taken,      // node: the edge's target; detail: the edge
    cancelled,  // a running node was stopped; detail: its visit
    ended,      // the outcome led nowhere, so whatever waits for it is held; detail: the outcome
  } kind;
  Id node;
  Id detail;
};

class Engine {
 public:
  explicit Engine(int cap = std::numeric_limits<int>::max()) : cap_(cap) {}

  // Adds a subgraph, at any time. Edges may name earlier nodes. Throws Cycle.
  void add(const std::vector<Node>& nodes, const std::vector<Edge>& edges);
  // Records an outcome. Returns false, and does nothing, for a late or double one.
  //
  // The first return edge for the outcome that is under its limit is taken alone, and gives the
  // node's earlier ones their count back. With none left, every forward edge for it is taken.
  bool finish(Id node, Id visit, int outcome);
  // Starts what is ready, longest remaining path first, and returns all events since the last call.
  std::vector<Event> drain();

  void enter(Id node);       // makes a node ready whatever leads to it
  void cancel(Id node);      // stops it and its children for good, and holds its dependents
  void reset(Id node);       // stops it and lets it start again; dependents not yet started wait again
  void detach(Id node);      // forgets what it depends on
  void park(Id node);        // a running node gives up its place under the cap
  void unpark(Id node);      // and takes it again, even above the cap
  void exclude(Id a, Id b);  // the two never run together, nor do the members of their groups
  // `node`, which has no rivals yet, joins the group of `leader`. Of one group, one runs at a time.
  void group(Id node, Id leader);
  void set_cap(int cap) { cap_ = cap; }

  State state(Id node) const { return graph_.require(node), progress_[node].state; }
  int occupied() const { return occupied_; }
  const Graph& graph() const { return graph_; }

 private:
  struct Progress {
    State state = State::waiting;
    bool placed = false;  // holds a place under the cap
    bool forced = false;  // ready through `enter` or a return edge
    int outcome = 0;
    Id visit = 0, needed = 0, arrived = 0;
    Id leader = kNone;  // of its group, which keeps the two counts for it
    Id members_running = 0, rivals_running = 0;
    Id cause = kNone;  // the edge that made an `any` node ready
  };
  struct Queued {
    double rank, priority;
    Id node;
    bool operator<(const Queued& other) const;
  };

  Id leader_of(Id node) const { return progress_[node].leader == kNone ? node : progress_[node].leader; }
  bool is_held(Id leader) const { return progress_[leader].members_running + progress_[leader].rivals_running > 0; }
  void release(Id leader);
  void offer(Id node);
  void consider(Id node);
  void start(Id node);
  void leave(Id node, State next);
  void halt(Id node, State next);
  void cancel_children(Id node);
  void fire(Id edge);
  void unfire(Id edge);
  Id pick_return(Id node, int outcome);
  void rewind(Id node);
  void requeue();

  Graph graph_;
  std::vector<Progress> progress_;
  std::vector<int> counts_;  // per edge: whether a forward edge has fired; how often a return edge has
  std::priority_queue<Queued> capped_;
  std::vector<Id> uncapped_;
  std::unordered_map<Id, std::vector<Id>> children_, rivals_, members_;
  std::vector<Event> events_;
  int cap_, occupied_ = 0;
};

}  // namespace greenline
