#include "graph.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace greenline {
namespace {

struct Arc {
  Id from, to;
};

// Each node left with `unranked` successors has one that is left too, so a walk must repeat itself.
std::vector<Id> find_cycle(const std::vector<Arc>& arcs, const std::vector<Id>& unranked, Id offset) {
  std::vector<Id> next(unranked.size(), kNone);
  for (const Arc& arc : arcs)
    if (unranked[arc.to] > 0 && next[arc.from] == kNone) next[arc.from] = arc.to;
  Id at = 0;
  while (unranked[at] == 0) ++at;
  std::vector<bool> seen(unranked.size());
  for (; !seen[at]; at = next[at]) seen[at] = true;
  std::vector<Id> path{at + offset};
  for (Id step = next[at]; step != at; step = next[step]) path.push_back(step + offset);
  path.push_back(at + offset);
  return path;
}

}  // namespace

void Graph::require(Id id) const {
  if (id < 0 || id >= size()) throw std::out_of_range("no such node");
}

void Graph::validate(const std::vector<Node>& nodes, const std::vector<Edge>& edges) const {
  for (const Node& node : nodes) {
    if (!std::isfinite(node.weight) || node.weight < 0 || std::isnan(node.priority))
      throw std::invalid_argument("a weight must be finite and not negative, and a priority a number");
    if (node.parent != kNone) require(node.parent);
  }
  const Id total = size() + static_cast<Id>(nodes.size());
  Id id = edge_count();
  for (const Edge& edge : edges) {
    if (edge.from < 0 || edge.from >= total || edge.to < 0 || edge.to >= total)
      throw std::out_of_range("an edge names no node");
    if (edge.counter < kNone || edge.counter > id++) throw std::out_of_range("a counter names no edge");
  }
}

// Ranks the nodes from `first` on, sinks first, as they would be with the additions.
std::vector<double> Graph::rank_from(Id first, const std::vector<Node>& nodes, const std::vector<Edge>& edges) const {
  const Id count = size() - first + static_cast<Id>(nodes.size());
  std::vector<Arc> arcs;
  arcs.reserve(edges.size());
  for (Id id = first; id < size(); ++id)
    each_out(id, [&](Id e) {
      if (!edges_[e].returns()) arcs.push_back({id - first, edges_[e].to - first});
    });
  for (const Edge& edge : edges)
    if (!edge.returns()) arcs.push_back({edge.from - first, edge.to - first});

  std::vector<Id> unranked(count), start(count + 1), sources(arcs.size()), order;
  for (const Arc& arc : arcs) ++unranked[arc.from], ++start[arc.to];
  std::partial_sum(start.begin(), start.end(), start.begin());
  for (const Arc& arc : arcs) sources[--start[arc.to]] = arc.from;

  std::vector<double> ranks(count);
  order.reserve(count);
  for (Id id = 0; id < count; ++id)
    if (unranked[id] == 0) order.push_back(id);
  for (std::size_t done = 0; done < order.size(); ++done) {
    const Id id = order[done], global = id + first;
    ranks[id] += global < size() ? nodes_[global].weight : nodes[global - size()].weight;
    for (Id at = start[id]; at < start[id + 1]; ++at) {
      const Id source = sources[at];
      ranks[source] = std::max(ranks[source], ranks[id]);
      if (--unranked[source] == 0) order.push_back(source);
    }
  }
  if (static_cast<Id>(order.size()) < count) throw Cycle(find_cycle(arcs, unranked, first));
  return ranks;
}

bool Graph::add(const std::vector<Node>& nodes, const std::vector<Edge>& edges) {
  validate(nodes, edges);
  const bool touches_old =
      std::any_of(edges.begin(), edges.end(), [&](const Edge& edge) { return std::min(edge.from, edge.to) < size(); });
  const Id first = touches_old ? 0 : size();
  const std::vector<double> ranks = rank_from(first, nodes, edges);

  ranks_.resize(first);
  ranks_.insert(ranks_.end(), ranks.begin(), ranks.end());
  nodes_.insert(nodes_.end(), nodes.begin(), nodes.end());
  out_.resize(nodes_.size());
  in_.resize(nodes_.size());
  Id id = edge_count();
  edges_.insert(edges_.end(), edges.begin(), edges.end());
  links_.resize(edges_.size());
  for (; id < edge_count(); ++id) {
    Edge& edge = edges_[id];
    if (edge.counter == kNone) edge.counter = id;
    Ends &out = out_[edge.from], &in = in_[edge.to];
    (out.last == kNone ? out.first : links_[out.last].next_out) = id;
    (in.last == kNone ? in.first : links_[in.last].next_in) = id;
    out.last = in.last = id;
  }
  return touches_old;
}

void Graph::detach(Id node) {
  each_in(node, [&](Id e) { links_[e].alive = false; });
  in_[node] = {};
}

}  // namespace greenline
