#include "cases/settings.h"

#include "base/error.h"
#include "base/pattern.h"
#include "model/provocation.h"
#include "os/files.h"
#include "os/variables.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

using Shape = Setting::Shape;

bool on_or_off(const std::string& text) {
  if (text == "true" || text == "on") return true;
  if (text == "false" || text == "off") return false;
  throw InputError("\"{}\" is not one of on, off, true and false", text);
}

fs::path resolved(const std::string& text, const fs::path& base) {
  if (text.empty()) throw InputError("the path is empty");
  const bool from_home = text.starts_with("~/");
  const fs::path path = from_home ? os::variable("HOME") + text.substr(1) : text;
  // Links before a ".." must be followed, but the last name may be a link whose own name matters.
  const fs::path whole = base / path;
  const bool named = whole.has_filename() && whole.filename() != "." && whole.filename() != "..";
  return named ? fs::weakly_canonical(whole.parent_path()) / whole.filename() : fs::weakly_canonical(whole);
}

void add_pairs(Variables& table, const Given& given) {
  for (const auto& pair : given.values) {
    const auto equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) throw InputError("\"{}\" is not NAME=VALUE", pair);
    table[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
}

std::vector<Match> matches(const Given& given) {
  std::vector<Match> parsed;
  std::ranges::transform(given.values, std::back_inserter(parsed), parse_match);
  return parsed;
}

void set_command(Case& spec, const Given& given) {
  if (given.values.empty() || given.one().empty()) throw InputError("the command is empty");
  if (given.values.size() == 1 && contains(given.one(), " ") && !os::is_file(given.base / given.one()))
    throw InputError("no shell splits it, so write it as a list, like [\"python3\", \"x.py\"]");
  spec.work.command = given.values;
  spec.work.source.clear();
}

void set_input(Case& spec, const Given& given) {
  spec.work.input = resolved(given.one(), given.base);
  if (!os::is_file(spec.work.input) || given.one().starts_with("/dev/"))
    throw InputError(
        "{} is not a file; each trial reads it from its start, so save a pipe's output in one first",
        given.one());
  if (!os::try_open(spec.work.input).is_open()) throw InputError("{} cannot be read", given.one());
}

void set_directory(Case& spec, const Given& given) {
  spec.work.directory = fs::weakly_canonical(resolved(given.one(), given.base));
  if (!os::is_folder(spec.work.directory)) throw InputError("{} is not a folder", given.one());
}

void add_writable(Case& spec, const Given& given) {
  for (const auto& name : given.values) {
    const fs::path path = fs::weakly_canonical(resolved(name, given.base));
    if (!fs::exists(path))
      throw InputError("there is no file or folder {}; make it first, or name the folder that it will be in",
                       name);
    if (!contains(spec.fence.writable, path.string())) spec.fence.writable.push_back(path);
  }
}

void set_build(Case& spec, const Given& given) {
  const fs::path top = os::repository_holding(given.base);
  spec.software.build = {given.one(), top.empty() ? given.base : top};
  if (trim(given.one()).empty()) spec.software.build.reset();
}

void set_uses(Case& spec, const Given& given) {
  auto& uses = spec.work.uses.emplace();
  for (const auto& name : given.values) uses.push_back(parse_choice<Use>(name, "library"));
}

void set_preload(Case& spec, const Given& given) {
  spec.work.preload.clear();
  for (const auto& name : given.values) {
    const fs::path file = resolved(name, given.base);
    spec.work.preload.push_back(contains(name, "/") || os::is_file(file) ? file.string() : name);
  }
}

void set_python(Case& spec, const Given& given) {
  if (!Pattern(R"(^3\.[0-9]+(\.[0-9]+)?t?$)").found_in(given.one()) || given.one() == "3.1")
    throw InputError("\"{}\" is not a version of Python; write it like \"3.10\" or \"3.13t\", in quotes",
                     given.one());
  spec.software.python = given.one();
}

void set_imports(Case& spec, const Given& given) {
  static const Pattern module_name(R"(^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$)");
  spec.work.imports.clear();
  for (const auto& value : given.values) {
    for (const auto& name : split(value, ", ")) {
      if (!module_name.found_in(name)) throw InputError("\"{}\" is not the name of a Python module", name);
      spec.work.imports.push_back(name);
    }
  }
}

int parse_jobs(const std::string& text) {
  return text == "auto" ? automatic_jobs : static_cast<int>(whole_number(text, 1, most_jobs));
}

std::string parse_pattern(const std::string& text) {
  if (const std::string problem = Pattern::problem_in(text); !problem.empty())
    throw InputError("\"{}\" is not a regular expression: {}", one_line(text, 80), problem);
  return text;
}

void set_until_fault(Case& spec, const Given& given) {
  spec.schedule.until_fault = on_or_off(given.one());
  if (spec.schedule.until_fault) spec.schedule.gate.reset();
}

template <GateKind kind>
void set_gate(Case& spec, const Given& given) {
  spec.schedule.gate = {kind, parse_share(given.one())};
  spec.schedule.until_fault = false;
}

// clang-format off
constexpr auto all_settings = std::to_array<Setting>({
    {"title", Shape::single, [](Case& c, const Given& g) { c.title = g.one(); }},
    {"status", Shape::single, [](Case& c, const Given& g) { c.status = g.one(); }},
    {"upstream", Shape::list, [](Case& c, const Given& g) { c.upstream = g.values; }},
    {"source", Shape::single, [](Case& c, const Given& g) { set_source(c, resolved(g.one(), g.base)); }},
    {"command", Shape::list, set_command},
    {"args", Shape::list, [](Case& c, const Given& g) { c.work.arguments = g.values; }},
  {"directory", Shape::single, set_directory},
    {"uses", Shape::list, set_uses},
    {"gpu", Shape::toggle, [](Case& c, const Given& g) { c.work.gpu = on_or_off(g.one()); }},
    {"expect", Shape::single, [](Case& c, const Given& g) { c.counting.expect = parse_choice<Expect>(g.one(), "value"); }},
    {"allow", Shape::list, [](Case& c, const Given& g) { c.counting.allow = matches(g); }},
    {"trials", Shape::single, [](Case& c, const Given& g) { c.schedule.trials = whole_number(g.one(), 1, most_trials); },
     "-n,--trials", "N", "How many trials to run (30); for a gate, the most"},
    {"until_fault", Shape::toggle, set_until_fault,
     "--until-fault", "", "Stop at the first fault; only -n or --time-budget ends it sooner"},
    {"max_rate", Shape::single, set_gate<GateKind::max_rate>,
     "--max-rate", "P", "A gate: fail at the first fault, and pass once the rate is shown to be below P"},
    {"tolerate", Shape::single, set_gate<GateKind::tolerate>,
     "--tolerate", "P", "A gate for a known crash: fail if its rate nears P. Use five times the usual rate"},
#define OPTION(Type, key, initial, parser, flag, value_name, help, ...) \
    {#key, std::string_view(value_name).empty() ? Shape::toggle : Shape::single, \
     [](Case& c, const Given& g) { c.options.key = parser(g.one()); c.work.has_given_jobs |= std::string_view(#key) == "jobs"; }, \
     flag, value_name, help},
    CRASHRATE_TRIAL_OPTIONS(OPTION)
#undef OPTION
    {"spread", Shape::toggle, [](Case& c, const Given& g) { c.schedule.spread = on_or_off(g.one()); },
     "--no-spread{false}", "", "Let each of several trials at once see every GPU, not one each"},
    {"time_budget", Shape::single, [](Case& c, const Given& g) { c.schedule.time_budget = parse_duration(g.one()); },
     "--time-budget", "TIME", "Stop running trials after this long"},
    {"environment", Shape::single, [](Case& c, const Given& g) { c.software.environment = resolved(g.one(), g.base); },
     "--environment", "PATH", "A venv, conda prefix, libtorch archive, uv project, or file that lists packages"},
    {"python", Shape::single, set_python,
     "--python", "X.Y", "The version of Python for an environment that is built"},
    {"build", Shape::single, set_build,
     "--build", "COMMAND", "A shell command that builds the project first, from the top of its repository"},
    {"imports", Shape::list, set_imports,
     "--imports", "A,B,C", "Import these modules, in order, before a .py target"},
    {"env", Shape::table, [](Case& c, const Given& g) { add_pairs(c.work.env, g); },
     "--env", "K=V", "Set a variable for the trials"},
    {"params", Shape::table, [](Case& c, const Given& g) { add_pairs(c.work.params, g); },
     "--param", "K=V", "Set a parameter: --K=V for a source file, {K} in a command"},
    {"client", Shape::single, [](Case& c, const Given& g) { c.work.serving.client = g.one(); },
     "--client", "COMMAND", "The target is a server: run this shell command against it, and then stop it. {port} is a free port"},
    {"ready", Shape::single, [](Case& c, const Given& g) { c.work.serving.ready = g.one(); },
     "--ready", "URL|TEXT", "The server is ready once this address answers, or once it prints this text"},
    {"stdin", Shape::single, set_input,
   "--stdin", "FILE", "Give each trial this file as its standard input (none)"},
  {"seed", Shape::single, [](Case& c, const Given& g) { c.schedule.seed = whole_number(g.one(), 0, largest_seed); },
     "--seed", "N", "Trial number T gets the seed N + T (N is random, and recorded)"},
    {"preload", Shape::list, set_preload,
     "--preload", "LIB", "Load a library first; repeat it for several, in order"},
    {"match", Shape::list, [](Case& c, const Given& g) { c.counting.match = matches(g); },
     "--match", "KIND:VALUE", "What counts as the fault: outcome:, signal:, bug:, signature:, frame:, exception: or text:"},
    {"reached", Shape::single, [](Case& c, const Given& g) { c.counting.reached = g.one(); },
     "--reached", "TEXT", "What the workload prints just before the suspect call"},
    {"diagnose", Shape::toggle, [](Case& c, const Given& g) { c.after_fault.diagnose = on_or_off(g.one()); },
     "--diagnose", "", "Rerun a device fault, a race of streams or heap corruption under a checker, outside the count"},
    {"repeat_device_faults", Shape::toggle, [](Case& c, const Given& g) { c.after_fault.repeat_device_faults = on_or_off(g.one()); },
     "--repeat-device-faults", "", "Go on provoking after a fault on the GPU, which otherwise ends the run"},
    {"collect", Shape::list, [](Case& c, const Given& g) { c.after_fault.collect = g.values; },
     "--collect", "GLOB", "Keep such files that a faulting trial wrote in its folder or in {tmp}"},
    {"core", Shape::toggle, [](Case& c, const Given& g) { c.after_fault.core = on_or_off(g.one()); },
     "--core", "", "Keep core files"},
    {"keep_limit", Shape::single, [](Case& c, const Given& g) { c.after_fault.keep_limit = parse_size(g.one()); },
     "--keep-limit", "SIZE", "The most that --collect and --core keep of one run (4G)"},
    {"allow_write", Shape::list, add_writable,
     "--allow-write", "PATH", "Let fenced trials really change this file or folder"},
    {"allow_network", Shape::toggle, [](Case& c, const Given& g) { c.fence.allows_network = on_or_off(g.one()); },
     "--allow-network", "", "Let fenced trials reach servers that they did not start"},
    {"fence", Shape::toggle, [](Case& c, const Given& g) { c.fence.is_wanted = on_or_off(g.one()); },
     "--no-fence{false}", "", "Run changed code with all your rights"},
});
// clang-format on

}  // namespace

std::int64_t whole_number(const std::string& text, std::int64_t least, std::int64_t most) {
  const auto value = to_integer(text);
  if (!value || *value < least || *value > most)
    throw InputError("\"{}\" is not a whole number from {} to {}", text, least, most);
  return *value;
}

std::span<const Setting> settings() {
  return all_settings;
}

const Setting& setting_named(std::string_view key) {
  Strings keys{"variant"};
  for (const auto& setting : all_settings) {
    // A flag's spelling, with hyphens, is as good as the key's.
    const auto same = [](char ours, char theirs) { return ours == theirs || (ours == '_' && theirs == '-'); };
    if (std::ranges::equal(setting.key, key == "param" ? "params" : key, same)) return setting;
    keys.emplace_back(setting.key);
  }
  throw InputError("unknown key \"{}\"; {}", one_line(key, 80), suggest(key.substr(0, 80), keys));
}

}  // namespace crashrate
