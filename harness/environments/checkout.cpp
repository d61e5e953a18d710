#include "environments/checkout.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "environments/git.h"
#include "os/command.h"

namespace crashrate {
namespace {

std::string one_answer(const fs::path& folder, const Strings& arguments) {
  return std::string(trim(git(folder, arguments)));
}

/// Makes git behave in a clone as it does in the user's checkout: with the same remotes, filters and logins,
/// so that it can fetch what a partial clone or Git LFS has left out. None of that is copied into the cache.
Strings settings_of(const fs::path& git_folder, const fs::path& clone) {
  Strings words{"--work-tree", clone};
  for (const auto& setting : Strings{"include.path=" + (git_folder / "config").string(), "core.bare=false",
                                     "core.sparseCheckout=false", "core.fsmonitor=false",
                                     "core.hooksPath=/dev/null", "submodule.recurse=false"})
    words.insert(words.end(), {"-c", setting});
  return words;
}

void clone_at(const fs::path& git_folder, const fs::path& users, const std::string& commit,
              const fs::path& folder);

/// From the user's own copy if that has the commit, and else from its remote.
void add_submodule(const fs::path& git_folder, const fs::path& users, const fs::path& folder,
                   const std::string& name, const std::string& path) {
  const Strings entry = split(git(folder, {"--literal-pathspecs", "ls-files", "--stage", "--", path}), " ");
  if (entry.empty() || entry.front() != "160000") return;
  for (const auto& copy : {git_folder / "modules" / name, users / path / ".git"}) {
    // git would enter the copy's working folder, which may have moved since.
    if (!os::is_folder(copy) ||
        !os::run_command({{"git", "--git-dir", copy, "--work-tree", folder, "cat-file", "-e", entry.at(1)}})
             .succeeded())
      continue;
    clone_at(copy, users / path, entry[1], folder / path);
    return;
  }
  const bool is_left_out = os::is_folder(users / path) && fs::is_empty(users / path);
  if (is_left_out) return;
  git(folder, concat({settings_of(git_folder, folder), {"submodule", "init", "--", path}}));
  git(folder, {"submodule", "update", "--init", "--recursive", "--", path});
}

/// A clone that borrows its objects, since a worktree would be recorded in the user's repository.
void clone_at(const fs::path& git_folder, const fs::path& users, const std::string& commit,
              const fs::path& folder) {
  git("/", {"clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin", "crashrate",
            git_folder, folder});
  git(folder, concat({settings_of(git_folder, folder), {"checkout", "--quiet", "--detach", commit}}));
  // git can leave out a file whose contents it lacks, and still succeed.
  if (const Strings missing = paths_from_git(folder, {"ls-files", "--deleted"}); !missing.empty())
    throw InputError("git could not get {}", first_few(missing, 3));
  if (!os::is_file(folder / ".gitmodules")) return;
  static const Pattern setting(R"(^submodule\.(.*)\.path\n(.*)$)");
  for (const auto& entry : paths_from_git(folder, {"config", "--file", ".gitmodules", "--list"})) {
    if (const auto found = setting.search(entry))
      add_submodule(git_folder, users, folder, found->at(1), found->at(2));
  }
}

void carry_files(const Checkout& checkout, const fs::path& folder) {
  constexpr std::int64_t largest_copy = 16 << 20;
  for (const auto& name : checkout.carried) {
    const fs::path original = checkout.repository / name;
    if (!os::is_file(original)) throw InputError("{} has gone since the search began", original.string());
    fs::create_directories((folder / name).parent_path());
    fs::remove(folder / name);
    fs::copy(original, folder / name,
             os::size_of_file(original) > largest_copy ? fs::copy_options::create_symlinks
                                                       : fs::copy_options::none);
  }
}

std::string redirected(std::string text, const std::string& repository, const std::string& folder) {
  for (auto at = text.find(repository); at != std::string::npos; at = text.find(repository, at + 1)) {
    const auto end = at + repository.size();
    const fs::path path = text.substr(at, text.find(':', at) - at);
    // An environment that is kept in the repository is no part of a commit.
    const bool stays = os::is_within(prefix_holding(path), repository);
    if (stays || (end < text.size() && !contains("/: \"';", text.substr(end, 1)))) continue;
    text.replace(at, repository.size(), folder);
    at += folder.size() - 1;
  }
  return text;
}

}  // namespace

fs::path checkout_folder(const Checkout& checkout) {
  return prefix_named({checkout.repository, checkout.commit, checkout.build, checkout.built_for});
}

HeldEnvironment hold_checkout(const Checkout& checkout, const Notify& notify,
                              const std::function<void()>& build) {
  const fs::path folder = checkout_folder(checkout);
  const fs::path& repository = checkout.repository;
  const std::string title =
      fmt::format("commit {:.10} of {}", checkout.commit, repository.filename().string());
  return hold_prefix(
      folder, title, notify, [] {},
      [&] {
        try {
          clone_at(repository / one_answer(repository, {"rev-parse", "--git-common-dir"}), repository,
                   checkout.commit, folder);
        } catch (const InputError& error) {
          throw Unavailable("it cannot be checked out: {}", error.what());
        }
        carry_files(checkout, folder);
        if (!checkout.build.empty()) notify("building " + title);
        build();
      });
}

std::string Relocation::moved(const std::string& text) const {
  return boost::replace_all_copy(text, from_, to_);
}

Case where_built(Case spec) {
  auto& build = spec.software.build;
  if (const auto& checkout = spec.software.checkout; checkout && !build) {
    const fs::path folder = checkout_folder(*checkout);
    const auto redirect = [&](std::string& text) { text = redirected(text, checkout->repository, folder); };
    build = {checkout->build, folder, folder.parent_path()};
    redirect(build->command);
    edit_texts(spec.work, redirect);
    if (spec.work.directory.empty() && checkout->runs_at_top) spec.work.directory = folder;
    for (fs::path* path : {&spec.work.directory, &spec.work.source, &spec.file})
      *path = redirected(*path, checkout->repository, folder);
  }
  // In a command, {} is too often code.
  for (auto& [name, value] : spec.work.env) {
    if (build) boost::replace_all(value, "{}", build->folder.string());
  }
  return spec;
}

}  // namespace crashrate
