#include "base/error.h"
#include "base/toml.h"
#include "cases/origin.h"
#include "cases/settings.h"
#include "cases/targets.h"
#include "os/files.h"

namespace crashrate {
namespace {

constexpr std::uintmax_t largest_case_file = 1 << 20;
constexpr std::size_t most_variants = 1000;
/// toml++ recurses once for each part of a dotted key.
constexpr std::ptrdiff_t most_dots = 10'000;

std::string scalar_text(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    if (text->get().find('\0') != std::string::npos) throw InputError("a value cannot hold a NUL character");
    return text->get();
  }
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* real = node.as_floating_point()) {
    const std::string text = fmt::format("{}", real->get());
    return to_integer(text) ? text + ".0" : text;
  }
  throw InputError("it takes one string, number or boolean here");
}

Strings list_text(const toml::node& node) {
  if (!node.is_array()) return {scalar_text(node)};
  Strings items;
  for (const auto& item : *node.as_array()) items.push_back(scalar_text(item));
  return items;
}

Strings table_text(const toml::node& node) {
  if (!node.is_table()) throw InputError("it takes a table, like {{ name = \"value\" }}");
  Strings pairs;
  for (const auto& [name, value] : *node.as_table())
    add_to(pairs, "{}={}", name.str(), join(list_text(value), ","));
  return pairs;
}

Strings values_for(const Setting& setting, const toml::node& node) {
  if (setting.shape == Setting::Shape::list) return list_text(node);
  if (setting.shape == Setting::Shape::table) return table_text(node);
  return {scalar_text(node)};
}

/// What a source is given may name a file beside the case file, or a path from there.
void anchor_arguments(Case& spec) {
  const auto anchor = [&](std::string& word) {
    const auto start = word.starts_with('-') ? word.find('=') + 1 : 0;
    const std::string name = word.substr(start);
    const auto names_path_in = [&](const fs::path& folder) {
      return !folder.empty() &&
             (os::is_file(folder / name) || (contains(name, "/") && os::is_folder(folder / name)));
    };
    if (!name.starts_with('/') && names_path_in(spec.file.parent_path()) &&
        !names_path_in(spec.work.directory))
      word.insert(start, "{case_dir}/");
  };
  if (spec.work.source.empty()) return;
  std::ranges::for_each(spec.work.arguments, anchor);
  for (auto& [name, value] : spec.work.params) anchor(value);
}

class CaseReader {
 public:
  explicit CaseReader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] std::vector<Case> read() const {
    const toml::table document = parse();
    Case base{.name = file_.stem(), .file = fs::canonical(file_), .origin = origin_of(file_)};
    apply(document, base);
    if (base.work.source.empty() && base.work.command.empty())
      throw InputError(
          "{}: a case needs a workload; add source = \"x.cpp\" or command = [\"python3\", \"x.py\"]",
          file_.string());
    std::vector<Case> cases{base};
    for (const auto& [name, table] : variants_in(document)) {
      Case& variant = cases.emplace_back(base);
      variant.variant = name;
      variant.status.clear();
      apply(*table, variant);
    }
    std::ranges::for_each(cases, anchor_arguments);
    return cases;
  }

 private:
  [[nodiscard]] InputError error_at(const toml::source_region& where, std::string_view problem) const {
    return InputError("{}:{}: {}", file_.string(), where.begin.line, problem);
  }

  [[nodiscard]] toml::table parse() const {
    if (os::is_file(file_) && fs::file_size(file_) > largest_case_file)
      throw InputError("{} is over 1 MiB, the limit for a case file", file_.string());
    try {
      const std::string text = os::read_file(file_);
      if (std::ranges::count(text, '.') > most_dots)
        throw InputError("{} has over {} dots, the limit for a case file", file_.string(), most_dots);
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      throw error_at(error.source(), fmt::format("this is not valid TOML in UTF-8: {}", error.description()));
    } catch (const std::system_error& error) {
      throw InputError("{}", error.what());
    }
  }

  [[nodiscard]] std::vector<std::pair<std::string, const toml::table*>> variants_in(
      const toml::table& document) const {
    const toml::node* all = document.get("variant");
    if (all == nullptr) return {};
    constexpr std::string_view how = "write each variant as a table, like [variant.cpu]";
    if (!all->is_table()) throw error_at(all->source(), how);
    // Each variant is a copy of the case.
    const auto room = std::min<std::uintmax_t>(most_variants, 64 * largest_case_file / fs::file_size(file_));
    if (all->as_table()->size() > room)
      throw error_at(all->source(), fmt::format("a case of this size can have at most {} variants", room));
    std::vector<std::pair<std::string, const toml::table*>> variants;
    for (const auto& [name, node] : *all->as_table()) {
      if (!node.is_table()) throw error_at(name.source(), how);
      if (name.empty() || name == default_variant || name.str().find_first_of(":/") != std::string::npos) {
        throw error_at(name.source(), "a variant needs a name other than \"default\", without : or /");
      }
      if (const auto* nested = node.as_table()->get("variant")) {
        throw error_at(nested->source(), "a variant cannot have variants of its own");
      }
      variants.emplace_back(name.str(), node.as_table());
    }
    std::ranges::sort(variants, {}, [](const auto& variant) { return variant.second->source().begin; });
    return variants;
  }

  void apply(const toml::table& table, Case& spec) const {
    if (table.contains("source") && table.contains("command"))
      throw error_at(table.get("command")->source(), "give source or command, not both");
    const toml::node* max_rate = table.get(table.contains("max_rate") ? "max_rate" : "max-rate");
    const bool until_fault = table["until_fault"].value_or(false) || table["until-fault"].value_or(false);
    if (const toml::node* gate = max_rate != nullptr ? max_rate : table.get("tolerate");
        gate != nullptr && until_fault)
      throw error_at(gate->source(), "a gate decides when to stop, so it does not go with until_fault");
    for (const auto& [key, node] : table) {
      if (key == "variant") continue;
      std::string context;
      try {
        const Setting& setting = setting_named(key.str());
        context = fmt::format("{}: ", key.str());
        setting.apply(spec, {values_for(setting, node), spec.file.parent_path()});
      } catch (const InputError& error) {
        throw error_at(key.source(), context + error.what());
      }
    }
    // The keys come in the order of their names, so `tolerate` has had the last word.
    if (max_rate != nullptr && table.contains("tolerate"))
      spec.schedule.gate->other_rate = parse_share(scalar_text(*max_rate));
  }

  fs::path file_;  ///< As the user named it.
};

}  // namespace

std::vector<Case> read_case_file(const fs::path& file) {
  return CaseReader(file).read();
}

}  // namespace crashrate
