#include "testing/scenes.h"

#include <boost/algorithm/string/replace.hpp>
#include <csignal>

#include "base/pattern.h"
#include "explain/ending.h"
#include "inspect/examiner.h"
#include "model/serial.h"
#include "os/tree.h"
#include "os/variables.h"
#include "supervise/trial.h"

namespace crashrate {
namespace {

/// What is left out reads back as it was.
void drop_empty_fields(nlohmann::json& node) {
  if (!node.is_structured()) return;
  for (auto& child : node) drop_empty_fields(child);
  if (node.is_array()) return;
  std::erase_if(node.get_ref<nlohmann::json::object_t&>(), [](const auto& field) {
    return field.second.empty() || field.second == "" || field.second == nlohmann::json(false) ||
           field.first == "build_ids";
  });
}

}  // namespace

void expect_as_in(const Scene& scene, const nlohmann::json& result) {
  SCOPED_TRACE(scene.name);
  const auto& fault = result.at(scene.outcome == Outcome::failed ? "failures" : "signatures").at(0);
  const auto& cause = fault.at("cause");
  EXPECT_EQ(fault["outcome"], name_of(scene.outcome));
  ASSERT_EQ(cause.is_null() ? "" : cause["kind"], scene.cause) << fault.dump(1);
  EXPECT_THAT(fault["frames"].dump(), HasSubstr(scene.blamed));
  if (scene.line > 0) {
    EXPECT_EQ(fault["location"]["line"], scene.line);
  }
  if (cause.is_null()) return;
  EXPECT_THAT(cause["explanation"], HasSubstr(scene.evidence));
  EXPECT_THAT(cause["advice"].get<std::string>(), Not(IsEmpty()));
}

nlohmann::json Causes::play(const std::string& name, const Strings& command) const {
  const auto scenes = all_scenes();
  const Scene scene = scenes.at(std::ranges::find(scenes, name, &Scene::name) - scenes.begin());
  const Seconds hang(contains(command.front(), "python") ? 4 : 2);
  const Seconds timeout = scene.outcome == Outcome::hung ? hang : Seconds(60);
  if (const fs::path saved = os::variable("CRASHRATE_SAVE_SNAPSHOTS"); !saved.empty())
    save_snapshot({.command = command, .variables = variables(), .directory = folder(), .trace = true},
                  timeout, saved / (name + ".json"));
  auto result = run(concat({{"-n", "1", "--timeout", format_duration(timeout), "--"}, command})).result();
  expect_as_in(scene, result);
  return result;
}

Strings Causes::python_calling(const std::string& function) {
  return {"python3", "-c", "import ctypes, sys; ctypes.PyDLL(sys.argv[1])." + function + "()",
          victim_path("libpython_user.so")};
}

std::string Causes::library(const fs::path& file, const std::string& code, const Strings& flags) const {
  const std::string path = write(file, "");
  EXPECT_EQ(
      execute(concat({{"c++", "-w", "-shared", "-fPIC", write("code.cpp", code), "-o", path}, flags})).err,
      "");
  return path;
}

void save_snapshot(const os::Spawn& command, Seconds timeout, const fs::path& file) {
  const pid_t supervisor = os::fork_process([&] {
    os::adopt_orphans();
    os::Spawn spawn = command;
    const Launch launch{.options = {.timeout = timeout}};
    const os::SignalQueue signals{SIGCHLD};
    CallWatch calls(launch, spawn.directory, spawn);
    StackTools tools;
    Snapshot job = run_trial(spawn, launch, {signals, os::Fd()}, calls, tools).value().job;
    const TrialRecord trial{.ending = ending_of(job), .mapped = {job.mapped.begin(), job.mapped.end()}};
    job.mapped.clear();
    job.programs.clear();
    nlohmann::json saved{
        {"job", nlohmann::json::parse(to_text(job))},
        {"details", nlohmann::json::parse(to_text(ArmDetails{Examiner().examine(trial, 0).findings}))}};
    drop_empty_fields(saved);
    std::string text =
        Pattern(R"(/[^" ]*/(bin/py(thon|test)|lib/(lib)?python))").replace(saved.dump(), R"(/usr/\1)");
    text = Pattern("/[^\" (]*/Python-3").replace(text, "/src/Python-3");
    boost::replace_all(text, spawn.directory.string(), "/project");
    boost::replace_all(text, build_folder().string(), "/build");
    boost::replace_all(text, file.parent_path().parent_path().parent_path().string(), "/harness");
    os::write_file(file, text + "\n");
    return 0;
  });
  EXPECT_EQ(os::wait_for_exit(supervisor, Seconds(120)).value_or(os::Exit{}).code, 0);
}

}  // namespace crashrate
