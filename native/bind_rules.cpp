// greenline.native.rules
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "rules.hpp"

namespace py = pybind11;
using namespace greenline;

namespace {

struct Rules {
  std::vector<Rule> all;
};

}  // namespace

PYBIND11_MODULE(rules, module) {
  py::class_<Pattern>(module, "Pattern")
      .def(py::init([](const std::u32string& source) { return Pattern(source); }))
      .def_static("keyword", [](const std::u32string& words) { return Pattern::keyword(words); });
  py::class_<Rules>(module, "Rules")
      .def(py::init<>())
      .def("add",
           [](Rules& rules, std::vector<Pattern> patterns, std::size_t least, std::optional<std::size_t> most) {
             rules.all.push_back({std::move(patterns), least, most.value_or(Rule{}.max_words)});
           })
      .def("match", [](const Rules& rules, const std::u32string& text) {
        std::vector<std::pair<std::size_t, std::u32string>> found;
        for (Match& each : match(rules.all, text)) found.emplace_back(each.rule, std::move(each.found));
        return found;
      });
}
