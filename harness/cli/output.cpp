#include "cli/output.h"

#include <iostream>

#include "base/error.h"
#include "evidence/outbox.h"
#include "os/machine.h"
#include "os/variables.h"
#include "report/ci.h"

namespace crashrate {

namespace {

int first_print_error = 0;

std::ostream& text_stream(const Invocation& invocation) {
  return invocation.json == "-" ? std::cerr : std::cout;
}

}  // namespace

bool under_github_actions() {
  static const bool is_set = os::variable("GITHUB_ACTIONS") == "true";
  return is_set;
}

std::string harmless(std::string_view text) {
  return under_github_actions() ? without_commands(printable(text)) : printable(text);
}

void say(std::string_view message) {
  std::cerr << "crashrate: " + harmless(trim(message)) + "\n";
}

void annotate(const Invocation& invocation, std::string_view commands) {
  if (under_github_actions()) text_stream(invocation) << commands << std::flush;
}

bool confirm(const Invocation& invocation, std::string_view plan) {
  say(plan);
  if (invocation.yes) return true;
  std::cerr << "Go ahead? [y/N] ";
  const std::string reply(trim(os::read_reply()));
  if (reply.empty()) std::cerr << '\n';
  return reply == "y" || reply == "Y" || reply == "yes";
}

void require_consent(const Invocation& invocation, std::string_view plan) {
  if (!confirm(invocation, plan))
    throw InputError("nothing was run; pass --yes to agree without being asked");
}

void print(const Invocation& invocation, std::string_view text) {
  if (!(text_stream(invocation) << harmless(text) << std::flush) && first_print_error == 0)
    first_print_error = errno;
}

void require_printed() {
  if (first_print_error != 0 && first_print_error != EPIPE)
    throw std::system_error(first_print_error, std::generic_category(), "cannot write the result");
}

void present(const Invocation& invocation, std::string_view text, const Json& fields) {
  print(invocation, text);
  if (invocation.json == "-") {
    if (!(std::cout << json_document(fields) << std::flush)) throw Error("cannot write to standard output");
  } else if (!invocation.json.empty()) {
    write_json(invocation.json, fields);
  }
}

void present(const Invocation& invocation, std::string_view text, const Store& store, const Run& run,
             const JsonOfRun& fields) {
  if (invocation.json == "-") {
    present(invocation, text, fields(run, nullptr));
    return;
  }
  print(invocation, text);
  if (invocation.json.empty()) return;
  Outbox(store, run).write_json(invocation.json, [&](const Run& masked, Mask& mask) {
    return fields(masked, &mask);
  });
}

}  // namespace crashrate
