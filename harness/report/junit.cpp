#include <pugixml.hpp>
#include <sstream>

#include "report/ci.h"
#include "report/phrases.h"
#include "report/sections.h"

namespace crashrate {
namespace {

/// pugixml escapes markup, but writes characters that XML forbids as they are.
void set_attribute(pugi::xml_node node, const char* name, std::string_view value) {
  node.append_attribute(name) = one_line(value, 2000).c_str();
}

void add_property(pugi::xml_node properties, const char* name, std::string_view value) {
  const pugi::xml_node property = properties.append_child("property");
  set_attribute(property, "name", name);
  set_attribute(property, "value", value);
}

/// The element that marks a test; null for one that passed.
const char* mark_for(const Arm& arm, bool no_skips) {
  const Status status = status_of(arm);
  if (status == Status::failed) return "failure";
  if (no_skips && has_skips(arm)) return "error";
  return status == Status::passed ? nullptr : "skipped";
}

void add_test(pugi::xml_node suite, const Run& run, const Arm& arm, bool no_skips, const Document& example) {
  pugi::xml_node test = suite.append_child("testcase");
  set_attribute(test, "classname", arm.spec.name);
  set_attribute(test, "name", label(arm.spec));
  set_attribute(test, "time", fmt::format("{:.3f}", arm.busy.count()));
  const std::string details = doc::to_terminal({arm_section(arm, run.confidence, Detail::full)});
  if (const char* name = mark_for(arm, no_skips)) {
    const pugi::xml_node mark = test.append_child(name);
    set_attribute(mark, "message", status_sentence(arm, run.confidence));
    if (std::string_view(name) != "skipped") {
      set_attribute(mark, "type", name_of(verdict_of(arm)));
      mark.text() = details.c_str();
    }
  }
  test.append_child("system-out").text() = (example.empty() ? details : to_terminal(example)).c_str();
}

}  // namespace

std::string junit_xml(const Run& run, bool no_skips, const std::map<int, TrialRecord>& examples) {
  pugi::xml_document document;
  pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  set_attribute(declaration, "version", "1.0");
  set_attribute(declaration, "encoding", "UTF-8");
  pugi::xml_node suites = document.append_child("testsuites");
  pugi::xml_node suite = suites.append_child("testsuite");
  const pugi::xml_node properties = suite.append_child("properties");
  add_property(properties, "run", run.id);
  add_property(properties, "crashrate", run.version);

  Seconds busy{};
  for (int index = 0; const auto& arm : run.arms) {
    const auto example = examples.find(index++);
    add_test(suite, run, arm, no_skips,
             example == examples.end() ? Document{} : trial_document(arm, example->second));
    busy += arm.busy;
  }
  const auto count = [&](const char* query) { return std::to_string(suite.select_nodes(query).size()); };
  for (const pugi::xml_node node : {suites, suite}) {
    set_attribute(node, "name", "crashrate");
    set_attribute(node, "tests", count("testcase"));
    set_attribute(node, "failures", count("testcase/failure"));
    set_attribute(node, "errors", count("testcase/error"));
    set_attribute(node, "time", fmt::format("{:.3f}", busy.count()));
  }
  set_attribute(suite, "skipped", count("testcase/skipped"));
  set_attribute(suite, "timestamp", format_time(run.started, "%Y-%m-%dT%H:%M:%S"));
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace crashrate
