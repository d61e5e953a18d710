#include "explain/owner.h"

#include "explain/frames.h"
#include "explain/mechanism.h"
#include "explain/signature.h"
#include "explain/wrong_result.h"

namespace crashrate {
namespace {

bool is_installed(const std::string& file) {
  static const Pattern installed(
      R"(/(site|dist)-packages/|/lib(64)?/python[0-9.]+t?/|^/usr/(local/)?(include|lib|share)/|^/usr/local/cuda|/include/c\+\+/|^/rustc/|/\.cargo/registry/)");
  return installed.found_in(file);
}

bool is_package_file(const std::string& path, const Conditions& conditions) {
  return is_installed(path) || package_of(path, conditions).has_value();
}

std::optional<Location> native_location(const Thread& thread, const Conditions& conditions) {
  const auto end = std::ranges::find_if(thread.frames, runs_python_code);
  for (auto frame = thread.frames.begin() + thread.moving; frame < end; ++frame) {
    if (const auto places = users_places_in(*frame, conditions); !places.empty())
      return Location{places.front().file, places.front().line};
  }
  return std::nullopt;
}

std::optional<Location> python_location(std::span<const CodePlace> frames, const Process& process) {
  for (const auto& place : frames) {
    if (is_users_python(place.file, process)) return location_at(place);
  }
  return std::nullopt;
}

/// A library's own thread works for whoever called the library, which is clear only if one thread could have.
std::optional<Location> callers_location(const Process& process) {
  std::vector<Location> all;
  for (const auto& thread : process.python) {
    if (const auto place = python_location(thread.frames, process)) all.push_back(*place);
  }
  return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
}

std::optional<Location> place_in_code(const Ending& ending, const Conditions& conditions) {
  const Thread* culprit = culprit_of(ending);
  if (culprit == nullptr) return python_location(ending.printed_python, {});
  const Process& process = ending.processes.front();
  // A kernel's fault shows on the host wherever it is next noticed.
  if (auto place =
          ending.outcome == Outcome::gpu_fault ? std::nullopt : native_location(*culprit, conditions))
    return place;
  if (const PythonThread* stack = python_stack_of(process, *culprit)) {
    if (auto place = python_location(std::span(stack->frames).subspan(stack->moving), process)) return place;
  }
  if (auto place = python_location(ending.printed_python, process)) return place;
  return is_callers_thread(*culprit) || ending.phase == Phase::exit ? std::nullopt
                                                                    : callers_location(process);
}

std::optional<Location> with_test(std::optional<Location> place, const Ending& ending) {
  const bool was_read = !ending.processes.empty() && !ending.processes.front().test.empty();
  const std::string& test = was_read ? ending.processes.front().test : ending.test;
  if (!place && !test.empty()) place = {contains(test, "::") ? test.substr(0, test.find("::")) : ""};
  if (place) place->test = test;
  return place;
}

}  // namespace

std::vector<CodePlace> users_places_in(const Frame& frame, const Conditions& conditions) {
  if (is_in_runtime_library(frame) || comes_with_python(frame) || is_package_file(frame.path, conditions))
    return {};
  // A runtime's function that is compiled into the program may still have the user's lambda inlined in it.
  auto places = frame.inlined;
  if (!is_runtime(frame)) places.push_back({frame.function, frame.source.file, frame.source.line});
  std::erase_if(places, [](const CodePlace& place) { return place.line <= 0 || is_installed(place.file); });
  return places;
}

Location location_at(const CodePlace& place) {
  static const Pattern cell(R"((?i)^(.*\.ipynb)#([0-9]+)$)");
  const auto found = cell.search(place.file);
  if (!found) return {place.file, place.line};
  return {.file = found->at(1),
          .line = place.line,
          .cell = static_cast<int>(to_integer(found->at(2)).value_or(0))};
}

bool is_users_python(const std::string& file, const Process& process) {
  // Generated code has this name too, and so has the start of a worker of multiprocessing or xdist.
  if (file == "<string>") return process.is_root && contains(process.command, "-c");
  static const Pattern launcher(
      R"(^/usr/(local/)?bin/|/\.local/bin/|/(repros/preload_host|harness/python/[a-z_/]+)\.py$)");
  // An installer puts the scripts that start a package's programs beside Python itself.
  static const Pattern script("^(.*/bin/)[^/.]+$");
  const std::string folder = script.extract(file);
  if (!folder.empty() && (process.command.empty() || process.command.front().starts_with(folder)))
    return false;
  // Cython gives a file by its path in the package's source.
  static const Pattern compiled(R"(^[^/].*\.p(yx|xi|xd)$)");
  // torch.compile names the code that it writes by a hash, in a folder with two of its letters.
  static const Pattern generated(R"(/[a-z2-7]{2}/c[a-z2-7]{50,}\.py$)");
  if (compiled.found_in(file) || generated.found_in(file)) return false;
  return !file.empty() && !file.starts_with('<') && !is_installed(file) && !launcher.found_in(file);
}

std::optional<InstalledPackage> package_of(const std::string& path, const Conditions& conditions) {
  const auto library = std::ranges::find(conditions.libraries, path, &Library::path);
  return library == conditions.libraries.end() ? std::nullopt : library->package;
}

std::optional<InstalledPackage> package_of(const Ending& ending, const Conditions& conditions) {
  const Thread* culprit = culprit_of(ending);
  if (culprit == nullptr || is_in_generated_code(ending) || is_entering_callback(ending)) return std::nullopt;
  // A wait for other ranks, or for a kernel, is in whichever library does the waiting.
  if (!identity_in_job(ending).empty()) return std::nullopt;
  for (const auto& frame : own_frames(culprit->frames)) {
    if (!comes_with_python(frame) && !module_of(frame).starts_with("libcuda.so") &&
        !module_of(frame).starts_with("libcudadebugger") && !is_bystander(frame, ending))
      return package_of(frame.path, conditions);
  }
  return std::nullopt;
}

std::optional<Location> location_of(const Ending& ending, const Conditions& conditions) {
  if (ending.outcome == Outcome::wrong_result) {
    const CodePlace place = ending.nan ? place_of(*ending.nan) : CodePlace{};
    return place.file.empty() ? std::nullopt : std::optional(location_at(place));
  }
  if (const auto& fault = ending.rank_fault; fault && fault->odd_place.line > 0 && ending.ranks != Ranks{})
    return with_test(location_at(fault->odd_place), ending);
  if (!is_on_gpu(ending)) return where_noticed(ending, conditions);
  if (ending.suspects.size() != 1 || !ending.suspects.front().is_users) return std::nullopt;
  return location_at(ending.suspects.front().place);
}

std::optional<Location> where_noticed(const Ending& ending, const Conditions& conditions) {
  return with_test(place_in_code(ending, conditions), ending);
}

std::optional<Location> location_within(const fs::path& folder, const Ending& ending,
                                        const Conditions& conditions) {
  const auto is_within = [&](const std::string& file) {
    return file.starts_with((folder / "").string()) && !is_installed(file);
  };
  const Thread* culprit = ending.outcome == Outcome::crashed ? culprit_of(ending) : nullptr;
  for (const auto& frame : culprit == nullptr ? std::vector<Frame>{} : culprit->frames) {
    if (runs_python_code(frame)) break;
    auto places = frame.inlined;
    places.push_back({frame.function, frame.source.file, frame.source.line});
    if (const auto own = std::ranges::find_if(places, is_within, &CodePlace::file); own != places.end())
      return Location{own->file, own->line};
  }
  auto place = location_of(ending, conditions);
  if (place && !ending.processes.empty())
    place->file = (fs::path(ending.processes.front().directory) / place->file).lexically_normal();
  return place && is_within(place->file) ? place : std::nullopt;
}

bool is_standard_python(const std::string& file) {
  static const Pattern standard(R"(/lib(64)?/python[0-9.]+t?/|^<frozen )");
  return standard.found_in(file) && !contains(file, "-packages/");
}

std::span<const CodePlace> task_of(const PythonThread& thread) {
  const auto start = std::ranges::find_if(thread.frames, [](const CodePlace& frame) {
    return contains(frame.function, "_bootstrap") && is_standard_python(frame.file);
  });
  return {thread.frames.begin(), start};
}

const CodePlace* innermost_users_frame(const PythonThread& thread, const Process& process) {
  const auto frames = task_of(thread);
  const auto own = std::ranges::find_if(
      frames, [&](const CodePlace& frame) { return is_users_python(frame.file, process); });
  return own == frames.end() ? nullptr : &*own;
}

std::optional<InstalledPackage> package_of_module(const std::string& module, const Conditions& conditions) {
  const std::string name = normal_name(module);
  for (const auto& package : conditions.packages) {
    if (name != "python" &&
        contains(Strings{name, "python-" + name, "pytest-" + name}, normal_name(package.name)))
      return InstalledPackage{package.name, package.version, package.manager};
  }
  // A module's name need not be its package's.
  for (const auto& library : conditions.libraries) {
    if (contains(library.path, "-packages/" + module + "/") ||
        contains(library.path, "-packages/" + module + ".cpython"))
      return library.package;
  }
  return std::nullopt;
}

Author python_author(const Ending& ending, const Process& process, const Thread& thread,
                     const Conditions& conditions) {
  static const Pattern module("-packages/([^/.]+)");
  const PythonThread* stack = python_stack_of(process, thread);
  for (const auto& frame : stack == nullptr ? std::span(ending.printed_python) : task_of(*stack)) {
    if (is_users_python(frame.file, process)) return {.is_user = true};
    // cffi's own Python only passes on what it is given.
    if (const std::string name = module.extract(frame.file); !name.empty() && name != "cffi")
      return {.package = package_of_module(name, conditions)};
  }
  return {};
}

Author native_author(const Frame& frame, const Conditions& conditions) {
  const std::string& file = frame.path == reported_path ? frame.source.file : frame.path;
  const auto package = package_of(file, conditions);
  // A file in no package may still be a vendor's. One with the lines of a source that is not installed was
  // built here.
  return {!package && !is_installed(file) && !frame.source.file.empty() && !is_installed(frame.source.file),
          package};
}

}  // namespace crashrate
