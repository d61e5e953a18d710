#include <set>
#include <span>

#include "base/pattern.h"
#include "explain/frames.h"
#include "inspect/conflicts.h"
#include "inspect/elf_file.h"

namespace crashrate {
namespace {

using Findings = std::vector<Finding>;

std::string file_name(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

/// The names under which the frame's file exports the function that holds it.
std::set<std::string> exported_names(const Frame& frame) {
  std::set<std::string> names;
  for (const auto& symbol : read_dynamic_symbols(frame.path)) {
    if (frame.offset >= symbol.offset && frame.offset <= symbol.offset + symbol.size && could_clash(symbol))
      names.insert(symbol.name);
  }
  return names;
}

/// One of the names that the file exports too; empty if there is none.
std::string also_exported(const std::set<std::string>& names, const std::string& path) {
  for (const auto& symbol : names.empty() ? std::vector<DynamicSymbol>{} : read_dynamic_symbols(path)) {
    if (names.contains(symbol.name) && could_clash(symbol)) return symbol.name;
  }
  return "";
}

Finding symbol_clash(const Binding& call, Catalogue& catalogue) {
  const std::string caller = file_name(call.caller);
  const std::string provider = file_name(call.provider);
  return {Conflict::symbol_clash,
          fmt::format("{} has its own {}, but its calls go to the copy in {}.", caller,
                      one_line(plain_name(demangle(call.symbol)), 100), provider),
          catalogue.identify({call.caller, call.provider}),
          fmt::format("Load {} first, and tell the makers of {} that it exports these symbols.", caller,
                      provider)};
}

void add_symbol_clashes(std::span<const Frame> stack, Catalogue& catalogue, Findings& findings) {
  std::set<std::pair<std::string, std::string>> crossings;
  for (std::size_t index = 1; index < stack.size(); ++index) {
    const Frame& callee = stack[index - 1];
    const Frame& caller = stack[index];
    // The parts of glibc replace each other's functions by design.
    static const Pattern glibc(R"(^(ld-|lib(c|pthread|dl|rt)[-.]))");
    if (glibc.found_in(module_of(callee)) && glibc.found_in(module_of(caller))) continue;
    if (callee.path == caller.path || !crossings.emplace(callee.path, caller.path + callee.function).second)
      continue;
    const std::string symbol = also_exported(exported_names(callee), caller.path);
    // A wrapper that passes a call on to the next library has the same name as what it calls.
    if (symbol.empty() || caller.function == callee.function) continue;
    // Only a call through the loader can go astray. Any other was meant, as through dlsym.
    if (read_symbol_slots(caller.path, [&](std::string_view name) { return name == symbol; }).empty())
      continue;
    findings.push_back(symbol_clash({caller.path, symbol, callee.path}, catalogue));
  }
}

/// Two copies of a library work side by side only until an object of one reaches the other.
void add_built_in_copy(const Thread& culprit, const Strings& mapped, Catalogue& catalogue,
                       Findings& findings) {
  const auto own = own_frames(culprit.frames);
  const auto named = std::ranges::find_if_not(own, &std::string::empty, &Frame::function);
  if (named == own.end() || named->path != own.front().path) return;
  std::set<std::string> names = exported_names(*named);
  names.insert(named->function);
  const Library ours = catalogue.identify(named->path);
  // A wheel renames its private copies so that they meet nothing.
  const auto is_plain_library = [](const std::string& path) {
    const LibraryName name = parse_library_name(path);
    return name.stem.starts_with("lib") && !name.vendored;
  };
  for (const auto& other : catalogue.identify(mapped)) {
    const bool is_kin = other.path == ours.path || (other.package && other.package == ours.package) ||
                        parse_library_name(other.path).stem == parse_library_name(ours.path).stem;
    if (is_kin || is_in_runtime_library({other.path}) ||
        (!is_plain_library(other.path) && !is_plain_library(ours.path)))
      continue;
    const std::string symbol = also_exported(names, other.path);
    if (symbol.empty()) continue;
    findings.push_back({Conflict::built_in_copy,
                        fmt::format("The fault is in {} of {}, and {} has another copy of that function.",
                                    one_line(plain_name(demangle(symbol)), 100), file_name(ours.path),
                                    file_name(other.path)),
                        {ours, other},
                        "If objects pass between the two, use builds that share one copy of that library."});
    return;
  }
}

/// Most copies of operator new only call malloc, and any of those can free what another has allocated.
bool has_own_heap(const std::string& provider) {
  return std::ranges::none_of(read_dynamic_symbols(provider), [](const DynamicSymbol& symbol) {
    return !symbol.defined && symbol.name == "malloc";
  });
}

void add_split_allocator(const std::vector<Binding>& bindings, Catalogue& catalogue, Findings& findings) {
  const auto is_cxx = [](const Binding& one) { return one.symbol.starts_with("_Z"); };
  const auto frees = [](const Binding& one) { return one.symbol == "free" || one.symbol.starts_with("_Zd"); };
  const auto name = [](const Binding& one) { return plain_name(demangle(one.symbol)); };
  // The innermost library is the one that was freeing.
  for (const auto& taker : bindings) {
    for (const auto& maker : bindings) {
      if (frees(maker) || !frees(taker) || is_cxx(maker) != is_cxx(taker) || maker.provider == taker.provider)
        continue;
      if (!has_own_heap(maker.provider) && !has_own_heap(taker.provider)) continue;
      std::set files{maker.caller, maker.provider, taker.caller, taker.provider};
      findings.push_back({Conflict::split_allocator,
                          fmt::format("{} gets {} from {}, but {} gets {} from {}.", file_name(maker.caller),
                                      name(maker), file_name(maker.provider), file_name(taker.caller),
                                      name(taker), file_name(taker.provider)),
                          catalogue.identify(Strings(files.begin(), files.end())),
                          "Change the order of loading, so that one allocator serves both, and tell the "
                          "makers of the library that exports its own."});
      return;
    }
  }
}

/// Most extensions check NumPy's version as they load, and refuse. Those of pybind11 before 2.12 do not.
void add_old_extension(const Thread& culprit, const Strings& mapped, Catalogue& catalogue,
                       Findings& findings) {
  const auto numpy = std::ranges::find_if(
      mapped, [](const auto& path) { return contains(path, "/numpy/_core/_multiarray_umath"); });
  const auto own = own_frames(culprit.frames);
  if (numpy == mapped.end() || own.empty()) return;
  const std::string& file = own.front().path;
  if (!has_constant(file, "numpy.core.multiarray") || !has_constant(file, "_ARRAY_API") ||
      has_constant(file, "numpy._core") || has_constant(file, "module compiled against A"))
    return;
  findings.push_back({Conflict::old_extension,
                      fmt::format("{} was built for NumPy 1, and is loaded with NumPy 2.", file_name(file)),
                      catalogue.identify({file, *numpy}),
                      "Upgrade or rebuild its package, or install \"numpy<2\"."});
}

}  // namespace

Findings find_stack_conflicts(const Process& process, const std::vector<Strings>& mapped,
                              Catalogue& catalogue) {
  const Thread& culprit = process.threads.front();
  const auto is_its_own = [&](const Strings& files) {
    return std::ranges::all_of(culprit.frames, [&](const Frame& frame) {
      return !is_shared_library(frame.path) || std::ranges::binary_search(files, frame.path);
    });
  };
  const auto found = std::ranges::find_if(mapped, is_its_own);
  const Strings libraries = found == mapped.end() ? Strings{} : *found;
  Findings findings;
  add_symbol_clashes(culprit.frames, catalogue, findings);
  if (findings.empty() && process.diverted) findings.push_back(symbol_clash(*process.diverted, catalogue));
  if (findings.empty()) add_built_in_copy(culprit, libraries, catalogue, findings);
  add_split_allocator(process.allocators, catalogue, findings);
  add_old_extension(culprit, libraries, catalogue, findings);
  return findings;
}

}  // namespace crashrate
