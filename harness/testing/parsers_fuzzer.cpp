// For libFuzzer; ci/fuzz builds and runs it. $PARSER names the target. Only an InputError may escape one.

#include "base/signals.h"
#include "cases/targets.h"
#include "compile/includes.h"
#include "environments/environment_file.h"
#include "environments/releases.h"
#include "evidence/bundle.h"
#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/frames.h"
#include "explain/output.h"
#include "inspect/elf_file.h"
#include "logs/reader.h"
#include "os/scratch.h"
#include "os/variables.h"
#include "privacy/mask.h"
#include "snapshot/core_job.h"
#include "snapshot/flight_dump.h"
#include "supervise/capture.h"
#include "workload/python.h"

namespace crashrate {
namespace {

using Input = const std::string&;

fs::path saved_as(const char* name, Input bytes) {
  static const os::ScratchFolder folder;
  os::write_file(folder.path() / name, bytes);
  return folder.path() / name;
}

template <typename... Parsers>
void try_each(Input text, Parsers... parsers) {
  const auto try_one = [&](auto parser) {
    try {
      parser(text);
    } catch (const InputError&) {
      return;
    }
  };
  (try_one(parsers), ...);
}

void read_output(Input bytes) {
  Snapshot job;
  Capture capture({"reached"});
  capture.add(std::string_view(bytes).substr(0, bytes.size() / 2));
  capture.add(std::string_view(bytes).substr(bytes.size() / 2));
  std::move(capture).finish(job);
  job.root_may_report = true;
  for (const int code : {1, 134}) {
    job.exit.code = code;
    ending_of(job);
  }
  read_kernel_report(bytes);
  if (const std::string shown = printable(bytes); printable(shown) != shown) std::abort();
}

void read_log(Input bytes) {
  const auto half = bytes.size() / 2;
  cause_of(ending_of(read_logs({saved_as("x.log", bytes)})), {});
  ending_of(
      read_logs({saved_as("rank0.log", bytes.substr(0, half)), saved_as("rank1.log", bytes.substr(half))}));
}

void read_names(Input text) {
  plain_name(text);
  parse_library_name(text);
  const std::string half = text.substr(0, text.size() / 2);
  if (is_older(text, half) && is_older(half, text)) std::abort();
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const std::map<std::string, void (*)(Input)> parsers{
    {"bundle", [](Input bytes) { open_bundle(saved_as("x.zip", bytes)); }},
    // A bundle's checksums would keep a fuzzer away from its case.json.
    {"replay", [](Input text) { read_replay(text); }},
    {"case", [](Input text) { read_case_file(saved_as("x.toml", text)); }},
    {"requirements", [](Input text) { read_requirements(saved_as("x.txt", text)); }},
    {"conda", [](Input text) { read_requirements(saved_as("x.yml", text)); }},
    {"values",
     [](Input text) {
       try_each(
           text, parse_duration, parse_size, [](Input share) { parse_share(share); }, parse_match,
           parse_signal, shell_split);
       expand(text, {{"a", "{a}"}});
     }},
    {"output", read_output},
    {"log", read_log},
    {"flight",
     [](Input bytes) {
       ending_of({.is_stalled = true, .ranked = {flight_dump_in(bytes, 0), flight_dump_in(bytes, 1)}});
     }},
    {"names", read_names},
    {"sources",
     [](Input text) {
       scan_includes({.source = saved_as("x.cpp", text)});
       heavy_includes_in(text);
       python_with_imports(text, {"libx.so"}, {"torch"});
       Mask({.home = "/home/someone", .user = "someone", .host = "node.example"}).text(text);
     }},
    {"core", [](Input bytes) { ending_of(read_core(saved_as("core", bytes), [](const auto&) {}).job); }},
    {"elf",
     [](Input bytes) {
       read_linkage(saved_as("x.so", bytes));
       read_dynamic_symbols(saved_as("x.so", bytes));
     }},
};

}  // namespace
}  // namespace crashrate

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace crashrate;
  static const auto parser = parsers.at(os::variable("PARSER"));
  try_each({data, size}, parser);
  return 0;
}
