#include "cli/output.h"

#include <iostream>

#include "model/error.h"
#include "os/files.h"

namespace crashrate {

void say(std::string_view message) {
  std::cerr << "crashrate: " + printable(trim(message)) + "\n";
}

void print(const Invocation& invocation, std::string_view text) {
  (invocation.json == "-" ? std::cerr : std::cout) << printable(text) << std::flush;
}

void present(const Invocation& invocation, std::string_view text, const Json& fields) {
  print(invocation, text);
  if (invocation.json == "-") {
    if (!(std::cout << json_document(fields) << std::flush)) throw Error("cannot write to standard output");
  } else if (!invocation.json.empty()) {
    os::write_file(invocation.json, json_document(fields));
  }
}

void require_writable(const std::filesystem::path& file) {
  if (file.empty() || !os::can_write(file)) {
    throw InputError("cannot write \"{}\"; name a file in a folder that exists and is writable",
                     file.string());
  }
}

std::string show_command_for(const Invocation& invocation, const std::string& run) {
  Words words{"crashrate", "show", run};
  if (invocation.store != Invocation{}.store) words.insert(words.end(), {"--store", invocation.store});
  return shell_join(words);
}

}  // namespace crashrate
