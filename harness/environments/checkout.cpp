#include "environments/checkout.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "environments/git.h"
#include "environments/install.h"

namespace crashrate {
namespace {

/// A clone that borrows its objects, since a worktree would be recorded in the user's repository.
void clone_at(const fs::path& repository, const std::string& commit, const fs::path& folder) {
  git(repository, {"clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", folder});
  git(folder, {"-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--detach", commit});
  if (!os::is_file(folder / ".gitmodules")) return;
  // Each submodule comes from the user's own copy of it, so that no network is needed.
  for (const auto& entry : split(git(folder, {"ls-files", "--stage", "-z"}), std::string(1, '\0'))) {
    const std::string path = entry.substr(entry.find('\t') + 1);
    if (entry.starts_with("160000") && fs::exists(repository / path / ".git"))
      clone_at(repository / path, split(entry, " ").at(1), folder / path);
  }
}

void carry_files(const Checkout& checkout, const fs::path& folder) {
  constexpr std::int64_t largest_copy = 16 << 20;
  for (const auto& name : checkout.carried) {
    const fs::path original = checkout.repository / name;
    if (fs::exists(folder / name)) continue;
    if (!os::is_file(original)) throw InputError("{} has gone since the search began", original.string());
    fs::create_directories((folder / name).parent_path());
    fs::copy(original, folder / name,
             os::size_of_file(original) > largest_copy ? fs::copy_options::create_symlinks
                                                       : fs::copy_options::none);
  }
}

void build_checkout(const Checkout& checkout, Variables variables, const fs::path& folder) {
  variables["PWD"] = folder;
  const auto result = os::run_command({{"sh", "-c", "exec 2>&1\n" + checkout.build},
                                       without_git_variables(variables),
                                       os::Seconds(24 * 3600),
                                       folder});
  fs::remove(build_log(checkout));
  if (result.succeeded()) return;
  os::write_file(build_log(checkout), fmt::format("$ {}\n{}", checkout.build, result.out));
  throw Unavailable("it does not build ({}):\n    {}", result.failure, last_words(result));
}

}  // namespace

fs::path checkout_folder(const Checkout& checkout) {
  return prefix_named({checkout.repository, checkout.commit, checkout.build, checkout.built_for});
}

fs::path build_log(const Checkout& checkout) {
  return checkout_folder(checkout).parent_path().string() + ".log";
}

HeldEnvironment hold_checkout(const Checkout& checkout, const Variables& variables, const Notify& notify) {
  const fs::path folder = checkout_folder(checkout);
  const std::string title =
      fmt::format("commit {:.10} of {}", checkout.commit, checkout.repository.filename().string());
  return hold_prefix(
      folder, title, notify, [] {},
      [&] {
        try {
          clone_at(checkout.repository, checkout.commit, folder);
        } catch (const InputError& error) {
          throw Unavailable("it cannot be checked out: {}", error.what());
        }
        carry_files(checkout, folder);
        if (checkout.build.empty()) return;
        notify("building " + title);
        build_checkout(checkout, variables, folder);
      });
}

Case in_checkout(Case spec) {
  if (!spec.software.checkout) return spec;
  const std::string repository = spec.software.checkout->repository;
  const std::string folder = checkout_folder(*spec.software.checkout);
  const auto redirect = [&](std::string& text) {
    for (auto at = text.find(repository); at != std::string::npos; at = text.find(repository, at + 1)) {
      const auto end = at + repository.size();
      // An environment that is kept in the repository is no part of a commit.
      const bool stays = os::is_within(prefix_holding(text.substr(at, text.find(':', at) - at)), repository);
      if (stays || (end < text.size() && !contains("/: \"';", text.substr(end, 1)))) continue;
      text.replace(at, repository.size(), folder);
      at += folder.size() - 1;
    }
  };
  edit_texts(spec.work, redirect);
  // In a command, {} is too often code.
  for (auto& [name, value] : spec.work.env) boost::replace_all(value, "{}", folder);
  if (spec.work.directory.empty()) spec.work.directory = repository;
  for (fs::path* path : {&spec.work.directory, &spec.work.source, &spec.file}) {
    std::string text = *path;
    redirect(text);
    *path = text;
  }
  spec.software.checkout.reset();
  return spec;
}

}  // namespace crashrate
