// greenline.native.engine. Subgraphs arrive as columns, which cross into C++ far faster than objects.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "engine.hpp"

namespace py = pybind11;
using namespace greenline;
using namespace pybind11::literals;

namespace {

template <class Row, class Field, class Value>
void fill(std::vector<Row>& rows, Field Row::*field, const std::vector<Value>& column) {
  if (!column.empty() && column.size() != rows.size()) throw py::value_error("columns differ in length");
  for (std::size_t at = 0; at < column.size(); ++at) rows[at].*field = static_cast<Field>(column[at]);
}

void add(Engine& engine, const std::vector<double>& weights, const std::vector<Id>& sources,
         const std::vector<Id>& targets, const std::vector<double>& priorities, const std::vector<int>& any_joins,
         const std::vector<int>& outcomes, const std::vector<int>& limits, const std::vector<Id>& counters, bool capped,
         Id parent) {
  std::vector<Node> nodes(weights.size(), Node{1, 0, Join::all, capped, parent});
  fill(nodes, &Node::weight, weights);
  fill(nodes, &Node::priority, priorities);
  fill(nodes, &Node::join, any_joins);
  std::vector<Edge> edges(sources.size());
  fill(edges, &Edge::from, sources);
  fill(edges, &Edge::to, targets);
  fill(edges, &Edge::outcome, outcomes);
  fill(edges, &Edge::limit, limits);
  fill(edges, &Edge::counter, counters);
  try {
    engine.add(nodes, edges);
  } catch (const Cycle& cycle) {
    py::set_error(py::module_::import("greenline.native.engine").attr("CycleError"), py::cast(cycle.path));
    throw py::error_already_set();
  }
}

py::list drain(Engine& engine) {
  const std::vector<Event> events = engine.drain();
  py::list out(events.size());
  for (std::size_t at = 0; at < events.size(); ++at) {
    PyObject* event = py::make_tuple(int{events[at].kind}, events[at].node, events[at].detail).release().ptr();
    PyObject_GC_UnTrack(event);  // integers form no cycle, so the collector need not walk a large batch of these
    PyList_SET_ITEM(out.ptr(), at, event);
  }
  return out;
}

}  // namespace

PYBIND11_MODULE(engine, module) {
  py::exception<Cycle>(module, "CycleError", PyExc_ValueError);
  module.attr("STARTED") = int{Event::started};
  module.attr("TAKEN") = int{Event::taken};
  module.attr("CANCELLED") = int{Event::cancelled};
  module.attr("ENDED") = int{Event::ended};
  const py::tuple none;
  py::class_<Engine>(module, "Engine")
      .def(py::init<int>(), "cap"_a = std::numeric_limits<int>::max())
      .def("add", &add, "weights"_a, "sources"_a = none, "targets"_a = none, py::kw_only(), "priorities"_a = none,
           "any_joins"_a = none, "outcomes"_a = none, "limits"_a = none, "counters"_a = none, "capped"_a = true,
           "parent"_a = kNone)
      .def("finish", &Engine::finish)
      .def("drain", &drain)
      .def("enter", &Engine::enter)
      .def("cancel", &Engine::cancel)
      .def("reset", &Engine::reset)
      .def("detach", &Engine::detach)
      .def("park", &Engine::park)
      .def("unpark", &Engine::unpark)
      .def("exclude", &Engine::exclude)
      .def("group", &Engine::group)
      .def("set_cap", &Engine::set_cap)
      .def("rank", [](const Engine& e, Id node) { return e.graph().require(node), e.graph().rank(node); })
      .def_property_readonly("occupied", &Engine::occupied)
      .def_property_readonly("node_count", [](const Engine& e) { return e.graph().size(); })
      .def_property_readonly("edge_count", [](const Engine& e) { return e.graph().edge_count(); });
}
