// greenline.native.budget.
#include <pybind11/pybind11.h>

#include "budget.hpp"

namespace py = pybind11;
using namespace greenline;
using namespace pybind11::literals;

PYBIND11_MODULE(budget, module) {
  py::class_<Amount>(module, "Amount")
      .def(py::init<double, double>(), "tokens"_a, "dollars"_a)
      .def_readonly("tokens", &Amount::tokens)
      .def_readonly("dollars", &Amount::dollars);
  py::class_<Estimate>(module, "Estimate")
      .def(py::init<Amount, Amount, std::int64_t, std::int64_t>(), "input"_a, "per_output"_a, "least"_a, "most"_a);
  py::enum_<Verdict>(module, "Verdict")
      .value("GRANTED", Verdict::granted)
      .value("WAIT", Verdict::wait)
      .value("BATCH_TOKENS", Verdict::batch_tokens)
      .value("BATCH_DOLLARS", Verdict::batch_dollars)
      .value("FEATURE_TOKENS", Verdict::feature_tokens)
      .value("FEATURE_DOLLARS", Verdict::feature_dollars);
  py::class_<Decision>(module, "Decision")
      .def_readonly("verdict", &Decision::verdict)
      .def_readonly("output", &Decision::output)
      .def_readonly("amount", &Decision::amount);
  py::class_<Account>(module, "Account").def_readonly("spent", &Account::spent).def_readonly("lost", &Account::lost);
  py::class_<Ledger>(module, "Ledger")
      .def(py::init<>())
      .def("set_caps", &Ledger::set_caps, "batch"_a, "feature"_a)
      .def("reserve", &Ledger::reserve)
      .def("hold", &Ledger::hold)
      .def("lose", &Ledger::lose)
      .def("settle", &Ledger::settle)
      .def("batch", &Ledger::batch, py::return_value_policy::copy)
      .def("feature", &Ledger::feature);
}
