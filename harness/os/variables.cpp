#include "os/variables.h"

#include <unistd.h>

#include <sstream>

#include "os/files.h"

namespace crashrate::os {
namespace {

void add_entry(Variables& variables, std::string_view entry) {
  const auto equals = entry.find('=');
  if (equals != std::string_view::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

}  // namespace

Variables current_variables() {
  Variables variables;
  // glibc's own name for `environ`: a program from ci/link-for-glibc-2.28 does not know that they are one.
  for (char** entry = __environ; *entry != nullptr; ++entry) add_entry(variables, *entry);
  return variables;
}

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

Variables parse_variables(std::string_view entries) {
  Variables variables;
  std::istringstream stream{std::string(entries)};
  for (std::string entry; std::getline(stream, entry, '\0');) add_entry(variables, entry);
  return variables;
}

std::string lookup(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

void prepend(Variables& variables, const std::string& name, const std::string& entry) {
  std::string& list = variables[name];
  list = list.empty() ? entry : entry + ":" + list;
}

std::optional<fs::path> find_program(const std::string& name, const Variables& variables) {
  if (name.find('/') != std::string::npos)
    return is_executable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  std::istringstream folders(variables.contains("PATH") ? variables.at("PATH")
                                                        : "/usr/local/bin:/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path candidate = fs::path(folder.empty() ? "." : folder) / name;
    if (is_executable(candidate)) return fs::absolute(candidate);
  }
  return std::nullopt;
}

std::int64_t room_for_arguments() {
  std::int64_t room = sysconf(_SC_ARG_MAX);
  for (const auto& [name, value] : current_variables()) room -= std::ssize(name) + std::ssize(value) + 10;
  return room;
}

void add_preload(const std::string& library, Variables& variables) {
  prepend(variables, "LD_PRELOAD", library);
  // ASan otherwise refuses to start behind another library.
  if (lookup(variables, "ASAN_OPTIONS").find("verify_asan_link_order=0") == std::string::npos)
    prepend(variables, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

}  // namespace crashrate::os
