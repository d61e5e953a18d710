#include "environments/requirements.h"

#include <unistd.h>

#include <boost/locale/encoding_utf.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// Windows PowerShell writes this, and pip reads it.
std::string from_utf16(std::string bytes) {
  if (bytes.starts_with("\xFE\xFF")) swab(std::string(bytes).data(), bytes.data(), std::ssize(bytes));
  std::u16string units(bytes.size() / 2, 0);
  bytes.copy(reinterpret_cast<char*>(units.data()), 2 * units.size());
  return boost::locale::conv::utf_to_utf<char>(units);
}

/// An option's long name and its value.
std::optional<std::pair<std::string, std::string>> option_in(const std::string& line) {
  static const Pattern option(R"(^(--[a-z-]+|-[a-z])[ =]*["']?([^"']*))");
  static const Variables long_names{{"-r", "--requirement"},
                                    {"-c", "--constraint"},
                                    {"-e", "--editable"},
                                    {"-f", "--find-links"},
                                    {"-i", "--index-url"}};
  const auto found = option.search(line);
  if (!found) return std::nullopt;
  return std::pair(long_names.contains(found->at(1)) ? long_names.at(found->at(1)) : found->at(1),
                   found->at(2));
}

/// The installer runs elsewhere, so a path becomes an address. Its extras and markers follow.
std::string with_address(const std::string& text, const fs::path& folder) {
  static const Pattern parts(R"(^(file:)?([^[;]*[^[; ])(\[[^\]]*\])? *(;.*)?$)");
  std::error_code ignored;
  if (contains(text, "://")) return text;
  if (fs::exists(folder / text, ignored)) return file_address(fs::weakly_canonical(folder / text));
  const auto found = parts.search(text);
  if (!found || !fs::exists(folder / found->at(2), ignored)) return text;
  return file_address(fs::weakly_canonical(folder / found->at(2))) + found->at(3) +
         (found->at(4).empty() ? "" : " " + found->at(4));
}

/// A line that names the Python, by our own rule or as pip-compile and uv begin their files.
std::string python_named_by(const std::string& line) {
  static const Pattern own(R"((?i)^#? *python *(==|=|:)? *([0-9]+\.[0-9]+(\.[0-9]+)?t?)(\.\*)? *$)");
  static const Pattern compiled(
      R"((?i)^#.*(by pip-compile with python |uv (pip compile|export).* (--python-version|--python|-p)[ =])(3\.[0-9]+t?))");
  const auto found = own.search(line);
  return found ? found->at(2) : compiled.extract(line);
}

class RequirementsReader {
 public:
  RequirementsReader(fs::path file, Requirements& needs, Strings& lines, int depth)
      : file_(std::move(file)), needs_(needs), lines_(lines), depth_(depth) {}

  void read() {
    if (depth_ > 8) throw InputError("{} is included through -r again and again", file_.string());
    std::string joined;
    for (const auto& line : split(package_file_text(file_), "\n")) {
      joined += without_comment(line);
      if (joined.ends_with('\\')) {
        joined.back() = ' ';
      } else {
        add(std::exchange(joined, ""));
      }
    }
    add(joined);
  }

  std::string without_comment(const std::string& line) {
    static const Pattern comment(R"((^|\s)#.*)");
    if (const std::string python = python_named_by(line); !python.empty()) {
      // The file's own word beats that of a file which it includes.
      if (depth_ == 0 || needs_.python.empty()) needs_.python = python;
      return "";
    }
    return comment.replace(line, "");
  }

  void add(std::string line) {
    line = trim(line);
    // Old Debian and Ubuntu made `pip freeze` list this, though it is no package.
    if (line.empty() || line == "pkg-resources==0.0.0" || line == "pkg_resources==0.0.0") return;
    if (const auto option = option_in(line)) {
      add_option(line, option->first, option->second);
    } else {
      add_package(line);
    }
  }

 private:
  void add_option(const std::string& line, const std::string& name, const std::string& value) {
    const fs::path folder = file_.parent_path();
    const bool includes = name == "--requirement" || name == "--constraint";
    if (includes && !contains(value, "://")) {
      RequirementsReader(folder / value, needs_, name == "--constraint" ? needs_.constraints : needs_.pip,
                         depth_ + 1)
          .read();
    } else if (name == "--editable") {
      // An editable install writes into the user's folder, and would follow its later changes.
      lines_.push_back(with_address(value, folder));
    } else if (name == "--find-links") {
      needs_.pip.push_back(line.substr(0, line.starts_with("--") ? name.size() : 2) + " " +
                           with_address(value, folder));
    } else {
      needs_.pip.push_back(line);
    }
  }

  void add_package(const std::string& line) {
    static const Pattern named(R"(^[A-Za-z0-9$][A-Za-z0-9._${}-]* *($|[[(<>;@]|[=!~]=|--))");
    static const Pattern archive(R"(\.(whl|zip|tar\.[a-z0-9]+)($|[[ ;]))");
    const fs::path local = required_name(line).empty() ? fs::path() : local_path_in(line);
    std::error_code ignored;
    if (!local.empty() && !fs::exists(local, ignored)) {
      const std::string name = line.substr(0, line.find_first_of(" @"));
      const Strings wheel = local.extension() == ".whl" ? split(local.stem().string(), "-") : Strings{};
      lines_.push_back(wheel.size() < 2 ? name : name + "==" + wheel[1]);
      add_to(needs_.remarks, "{} is listed by a path that is not here, so {}.", name,
             wheel.size() < 2 ? "its version is left open; `pip list --format=freeze` would pin it"
                              : "the index's release of that version is taken");
    } else if (contains(line.substr(0, line.find_first_of(";@=")), "/") || line.starts_with('.') ||
               archive.found_in(line)) {
      lines_.push_back(with_address(line, file_.parent_path()));
    } else if (named.found_in(line)) {
      lines_.push_back(line);
    } else {
      throw InputError(
          "{}: \"{}\" is not a requirement, so this is no file that crashrate reads; write one with `pip "
          "freeze` or `conda env export`",
          file_.string(), one_line(line, 80));
    }
  }

  fs::path file_;
  Requirements& needs_;
  Strings& lines_;
  int depth_;
};

}  // namespace

std::string package_file_text(const fs::path& file) {
  constexpr std::int64_t largest = 16 << 20;
  if (!os::is_file(file)) throw InputError("there is no file {}", file.string());
  if (os::size_of_file(file) > largest)
    throw InputError("{} is over 16 MiB, the limit for an environment file", file.string());
  const std::string bytes = os::read_file(file);
  const std::string text =
      plain_text(bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? from_utf16(bytes) : bytes);
  if (text.find('\0') != std::string::npos)
    throw InputError("{} is not text; give a file that lists packages, or an environment's folder",
                     file.string());
  return text;
}

void add_requirements(const fs::path& file, Requirements& needs) {
  RequirementsReader(file, needs, needs.pip, 0).read();
}

void add_requirement(const std::string& line, const fs::path& file, Requirements& needs) {
  RequirementsReader reader(file, needs, needs.pip, 0);
  reader.add(reader.without_comment(line));
}

std::string required_name(const std::string& line) {
  static const Pattern named("^([A-Za-z0-9][A-Za-z0-9._-]*)($|[[ (<>=!~;@])");
  const auto found = named.search(line);
  return found ? normal_name(found->at(1)) : "";
}

std::string file_address(const fs::path& path) {
  static const Pattern special("[][ %#?;@]");
  return "file://" + special.replace(path.string(), [](const Strings& found) {
    return fmt::format("%{:02X}", found[0][0]);
  });
}

fs::path local_path_in(const std::string& line) {
  static const Pattern address("(^|[ @])file://(localhost)?([^[ #]+)");
  static const Pattern escape("%([0-9A-Fa-f]{2})");
  return escape.replace(address.extract(line), [](const Strings& found) {
    return std::string(1, static_cast<char>(to_integer(found[1], 16).value_or('?')));
  });
}

Strings index_flags(const Requirements& needs) {
  static const Strings names{"--index-url", "--extra-index-url", "--find-links", "--no-index",
                             "--trusted-host"};
  Strings flags;
  for (const auto& line : needs.pip) {
    const auto option = option_in(line);
    if (option && contains(names, option->first))
      flags.push_back(option->first + (option->second.empty() ? "" : "=" + option->second));
  }
  return flags;
}

Strings public_indexes(const Requirements& needs) {
  Strings lines;
  for (std::string flag : index_flags(needs)) {
    if (contains(flag, "://")) lines.push_back(without_password(flag.replace(flag.find('='), 1, " ")));
  }
  return lines;
}

std::string without_password(const std::string& address) {
  static const Pattern login("(https?://)[^/ ]*@");
  static const Pattern token("(/)t/[^/ ]+/");
  return token.replace(login.replace(address, R"(\1)"), R"(\1)");
}

}  // namespace crashrate
