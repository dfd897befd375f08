#include "engine.hpp"

#include <tuple>
#include <utility>

namespace greenline {

bool Engine::Queued::operator<(const Queued& other) const {
  return std::tie(rank, other.priority, other.node) < std::tie(other.rank, priority, node);
}

void Engine::add(const std::vector<Node>& nodes, const std::vector<Edge>& edges) {
  const Id first = graph_.size(), first_edge = graph_.edge_count();
  const bool reranked = graph_.add(nodes, edges);
  progress_.resize(graph_.size());
  counts_.resize(graph_.edge_count());
  for (const Edge& edge : edges)
    if (!edge.returns()) ++progress_[edge.to].needed;
  for (Id id = first_edge; reranked && id < graph_.edge_count(); ++id) {
    const Edge& edge = graph_.edge(id);
    const Progress& source = progress_[edge.from];
    if (!edge.returns() && source.state == State::done && source.outcome == edge.outcome) fire(id);
  }
  for (Id id = first; id < graph_.size(); ++id)
    if (graph_.node(id).parent != kNone) children_[graph_.node(id).parent].push_back(id);
  for (Id id = reranked ? 0 : first; id < graph_.size(); ++id) consider(id);
  if (reranked) requeue();
}

void Engine::requeue() {
  capped_ = {};
  for (Id id = 0; id < graph_.size(); ++id)
    if (progress_[id].state == State::ready && graph_.node(id).capped) offer(id);
}

// The queues may hold stale and double entries; `drain` skips them.
void Engine::offer(Id node) {
  progress_[node].state = State::ready;
  if (graph_.node(node).capped)
    capped_.push({graph_.rank(node), graph_.node(node).priority, node});
  else
    uncapped_.push_back(node);
}

void Engine::consider(Id node) {
  Progress& at = progress_[node];
  const bool met = graph_.node(node).join == Join::all ? at.arrived == at.needed : at.cause != kNone;
  if (at.state == State::waiting && met) offer(node);
  if (at.state == State::ready && !met && !at.forced) at.state = State::waiting;
}

void Engine::start(Id node) {
  Progress& at = progress_[node];
  if (at.state != State::ready || is_held(leader_of(node))) return;
  at.state = State::running;
  at.forced = false;
  unpark(node);
  ++progress_[leader_of(node)].members_running;
  if (auto rivals = rivals_.find(leader_of(node)); rivals != rivals_.end())
    for (Id rival : rivals->second) ++progress_[rival].rivals_running;
  events_.push_back({Event::started, node, ++at.visit});
}

std::vector<Event> Engine::drain() {
  for (Id node : std::exchange(uncapped_, {})) start(node);
  while (occupied_ < cap_ && !capped_.empty()) {
    const Id node = capped_.top().node;
    capped_.pop();
    start(node);
  }
  return std::exchange(events_, {});
}

void Engine::leave(Id node, State next) {
  progress_[node].forced = false;
  if (std::exchange(progress_[node].state, next) != State::running) return;
  park(node);
  const Id leader = leader_of(node);
  --progress_[leader].members_running;
  release(leader);
  if (auto rivals = rivals_.find(leader); rivals != rivals_.end())
    for (Id rival : rivals->second) --progress_[rival].rivals_running, release(rival);
}

// Offers a group's ready nodes again, once nothing holds it.
void Engine::release(Id leader) {
  if (is_held(leader)) return;
  if (progress_[leader].state == State::ready) offer(leader);
  if (auto members = members_.find(leader); members != members_.end())
    for (Id member : members->second)
      if (progress_[member].state == State::ready) offer(member);
}

void Engine::halt(Id node, State next) {
  if (progress_[node].state == State::running) events_.push_back({Event::cancelled, node, progress_[node].visit});
  leave(node, next);
}

void Engine::cancel_children(Id node) {
  if (!children_.count(node)) return;
  for (std::vector<Id> parents{node}; !parents.empty();) {
    auto family = children_.extract(parents.back());
    parents.pop_back();
    if (family.empty()) continue;
    for (Id child : family.mapped()) {
      if (progress_[child].state != State::done) halt(child, State::cancelled);
      parents.push_back(child);
    }
  }
}

void Engine::fire(Id edge) {
  if (std::exchange(counts_[edge], 1)) return;
  const Id target = graph_.edge(edge).to;
  Progress& at = progress_[target];
  ++at.arrived;
  if (at.state == State::waiting) at.cause = edge;
  events_.push_back({Event::taken, target, edge});
  consider(target);
}

void Engine::unfire(Id edge) {
  if (graph_.edge(edge).returns() || !std::exchange(counts_[edge], 0)) return;
  Progress& at = progress_[graph_.edge(edge).to];
  --at.arrived;
  if (at.cause == edge) at.cause = kNone;
}

Id Engine::pick_return(Id node, int outcome) {
  Id picked = kNone;
  graph_.each_out(node, [&](Id e) {
    const Edge& edge = graph_.edge(e);
    if (picked == kNone && edge.outcome == outcome && edge.returns() && counts_[edge.counter] < edge.limit) picked = e;
  });
  if (picked == kNone) return kNone;
  const Id counter = graph_.edge(picked).counter;
  graph_.each_out(node, [&](Id e) {
    const Edge& edge = graph_.edge(e);
    // Only a lower counter is given back, so the counts rise in one order and every loop ends.
    if (e < picked && edge.outcome == outcome && edge.returns() && edge.counter < counter) counts_[edge.counter] = 0;
  });
  ++counts_[counter];
  return picked;
}

// Undoes what followed from `node`. It walks fired edges only, so earlier outcomes have paid for it.
void Engine::rewind(Id node) {
  for (std::vector<Id> stack{node}; !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (progress_[id].state == State::cancelled) continue;
    halt(id, State::waiting);
    cancel_children(id);
    graph_.each_out(id, [&](Id e) {
      const Edge& edge = graph_.edge(e);
      if (edge.returns() || !counts_[e]) return;
      if (graph_.node(edge.to).join == Join::all || progress_[edge.to].cause == e) stack.push_back(edge.to);
      unfire(e);
    });
  }
}

bool Engine::finish(Id node, Id visit, int outcome) {
  if (state(node) != State::running || progress_[node].visit != visit) return false;
  progress_[node].outcome = outcome;
  const Id back = pick_return(node, outcome);
  leave(node, back == kNone ? State::done : State::waiting);
  cancel_children(node);
  if (back != kNone) {
    const Id target = graph_.edge(back).to;
    progress_[node].cause = kNone;
    rewind(target);
    events_.push_back({Event::taken, target, back});
    enter(target);
    return true;
  }
  bool led_on = false;
  graph_.each_out(node, [&](Id e) {
    if (graph_.edge(e).returns() || graph_.edge(e).outcome != outcome) return;
    led_on = true;
    fire(e);
  });
  if (!led_on) events_.push_back({Event::ended, node, outcome});
  return true;
}

void Engine::enter(Id node) {
  if (state(node) != State::waiting && state(node) != State::ready) return;
  progress_[node].forced = true;
  offer(node);
}

void Engine::cancel(Id node) {
  reset(node);
  progress_[node].state = State::cancelled;
}

void Engine::reset(Id node) {
  graph_.require(node);
  halt(node, State::waiting);
  cancel_children(node);
  graph_.each_out(node, [&](Id e) {
    unfire(e);
    if (progress_[graph_.edge(e).to].state == State::ready) consider(graph_.edge(e).to);
  });
  consider(node);
}

void Engine::detach(Id node) {
  graph_.require(node);
  graph_.each_in(node, [&](Id e) { unfire(e); });
  graph_.detach(node);
  progress_[node].needed = 0;
  consider(node);
}

void Engine::park(Id node) {
  graph_.require(node);
  if (std::exchange(progress_[node].placed, false)) --occupied_;
}

void Engine::unpark(Id node) {
  if (state(node) == State::running && graph_.node(node).capped && !std::exchange(progress_[node].placed, true))
    ++occupied_;
}

void Engine::exclude(Id a, Id b) {
  graph_.require(a), graph_.require(b);
  a = leader_of(a), b = leader_of(b);
  if (a == b) return;
  rivals_[a].push_back(b);
  rivals_[b].push_back(a);
  progress_[a].rivals_running += progress_[b].members_running;
  progress_[b].rivals_running += progress_[a].members_running;
}

void Engine::group(Id node, Id leader) {
  graph_.require(node), graph_.require(leader);
  if ((leader = leader_of(leader)) == leader_of(node)) return;
  if (leader_of(node) != node || rivals_.count(node) || members_.count(node))
    throw std::invalid_argument("the node has a group or rivals already");
  const Id running = std::exchange(progress_[node].members_running, 0);
  progress_[node].leader = leader;
  members_[leader].push_back(node);
  progress_[leader].members_running += running;
  if (auto rivals = rivals_.find(leader); rivals != rivals_.end())
    for (Id rival : rivals->second) progress_[rival].rivals_running += running;
}

}  // namespace greenline
