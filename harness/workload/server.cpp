#include "workload/server.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "shipped/shipped.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

/// Its scheme, host, port and path. Nothing if it is a text.
std::optional<Strings> address_in(const std::string& ready) {
  static const Pattern form(R"(^(https?|tcp)://(\[[^\]]+\]|[^/:\s]+)(?::([0-9]+|\{port\}))?(/\S*)?$)");
  return form.search(ready);
}

/// The host's own words, up to the client's items.
constexpr std::size_t host_words = 7;

}  // namespace

void check_serving(const Case& spec) {
  const auto& [client, ready, items] = spec.work.serving;
  if (client.empty() && ready.empty()) return;
  if (client.empty() || ready.empty())
    throw InputError(
        "{}: a server needs both --client 'COMMAND' and --ready, with an address that answers or a text that "
        "it prints",
        label(spec));
  const std::string expanded = expand(ready, placeholders_of(spec));
  const auto address = address_in(expanded);
  if (Pattern(R"(^((https?|tcp)://|[\w.]+:([0-9]+|\{port\})/))").found_in(expanded) &&
      (!address || (address->at(1) == "tcp" && address->at(3).empty())))
    throw InputError("{}: \"{}\" is no address; write it like http://127.0.0.1:{{port}}/health", label(spec),
                     ready);
  if (address && address->at(3) != "{port}" && spec.options.jobs != 1)
    throw InputError("{}: trials at once would share the server's port; write {{port}} for it, or use -j 1",
                     label(spec));
  if (spec.options.root_only)
    throw InputError("{}: a server is not its trial's first process, so --root-only would hide its crashes",
                     label(spec));
}

void add_server_host(const Case& spec, Launch& launch) {
  const Serving& serving = spec.work.serving;
  if (serving.client.empty()) return;
  const auto filled = [&](const std::string& text) {
    return with_literal_paths(expand(text, placeholders_of(spec)), spec);
  };
  Strings ready{"", "", "", filled(serving.ready)};
  if (const auto address = address_in(ready.back())) {
    const auto& [scheme, host, port, path] =
        std::tie(address->at(1), address->at(2), address->at(3), address->at(4));
    const std::string usual_port = scheme == "http" ? "80" : "443";
    ready = {host.starts_with('[') ? host.substr(1, host.size() - 2) : host, port.empty() ? usual_port : port,
             "", ""};
    if (scheme == "http") ready[2] = path.empty() ? "/" : path;
  }
  const std::string client = boost::replace_all_copy(filled(serving.client), items_word, "\"$@\"");
  launch.command = concat({{with_literal_paths(shipped_root() / server_host_file, spec)},
                           ready,
                           {client, std::to_string(serving.items.size())},
                           serving.items,
                           launch.command});
  launch.is_server = true;
}

Launch without_server_host(Launch launch) {
  if (!std::exchange(launch.is_server, false)) return launch;
  const auto server =
      launch.command.begin() + host_words + to_integer(launch.command.at(host_words - 1)).value();
  launch.command.erase(launch.command.begin(), server);
  return launch;
}

std::string serving_by_hand(const std::string& server, const Serving& serving) {
  const auto address = address_in(serving.ready);
  std::string is_ready = "grep -qF " + shell_join(Strings{"--", serving.ready, "server.log"});
  if (address) is_ready = "curl -sko /dev/null " + shell_join(Strings{serving.ready});
  if (address && address->at(1) == "tcp")
    is_ready = fmt::format("(: </dev/tcp/{}/{}) 2>/dev/null", address->at(2), address->at(3));
  return boost::replace_all_copy(fmt::format("{} >server.log 2>&1 &\nuntil {}; do sleep 1; done\n{}\nkill "
                                             "$!; wait $!; echo \"exit $?\"; tail server.log\n",
                                             server, is_ready, client_line(serving)),
                                 "{port}", "8642");
}

}  // namespace crashrate
