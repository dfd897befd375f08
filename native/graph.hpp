// The structure of the work: nodes, the edges between them, and each node's longest remaining path.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace greenline {

using Id = std::int32_t;
constexpr Id kNone = -1;

// With no incoming edge, an `all` node starts at once and an `any` node waits to be entered.
enum class Join : std::uint8_t { all, any };

struct Node {
  double weight = 1;
  double priority = 0;  // lower goes first among equal paths
  Join join = Join::all;
  bool capped = true;  // counts against the cap while it runs
  Id parent = kNone;   // its children end when it does
};

struct Edge {
  Id from = kNone;
  Id to = kNone;
  int outcome = 0;
  int limit = -1;      // zero or more makes it a return edge, taken at most that often
  Id counter = kNone;  // an earlier return edge whose count it shares
  bool returns() const { return limit >= 0; }
};

struct Cycle : std::runtime_error {
  explicit Cycle(std::vector<Id> nodes) : std::runtime_error("cycle"), path(std::move(nodes)) {}
  std::vector<Id> path;  // in edge order; the first node is repeated at the end
};

class Graph {
 public:
  // Adds all or nothing. Returns whether the ranks of earlier nodes may have changed.
  bool add(const std::vector<Node>& nodes, const std::vector<Edge>& edges);
  // Removes the edges that lead to `node`.
  void detach(Id node);

  Id size() const { return static_cast<Id>(nodes_.size()); }
  Id edge_count() const { return static_cast<Id>(edges_.size()); }
  const Node& node(Id id) const { return nodes_[id]; }
  const Edge& edge(Id id) const { return edges_[id]; }
  double rank(Id id) const { return ranks_[id]; }
  void require(Id id) const;

  // Visit edge ids in the order in which they were added.
  template <class Visit>
  void each_out(Id id, Visit visit) const {
    for (Id e = out_[id].first; e != kNone; e = links_[e].next_out)
      if (links_[e].alive) visit(e);
  }
  template <class Visit>
  void each_in(Id id, Visit visit) const {
    for (Id e = in_[id].first; e != kNone; e = links_[e].next_in)
      if (links_[e].alive) visit(e);
  }

 private:
  // Edge lists are threaded through one array, so a node costs no allocation.
  struct Ends {
    Id first = kNone, last = kNone;
  };
  struct Link {
    Id next_out = kNone, next_in = kNone;
    bool alive = true;
  };

  void validate(const std::vector<Node>& nodes, const std::vector<Edge>& edges) const;
  std::vector<double> rank_from(Id first, const std::vector<Node>& nodes, const std::vector<Edge>& edges) const;

  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::vector<double> ranks_;
  std::vector<Ends> out_, in_;
  std::vector<Link> links_;
};

}  // namespace greenline
