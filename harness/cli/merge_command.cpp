#include "cli/commands.h"
#include "cli/output.h"
#include "store/store.h"

namespace crashrate {
namespace {

class MergeCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("STORE", "", "The folders of other stores", into(sources_));
  }

  ExitCode execute(const Invocation& invocation) override {
    if (sources_.empty())
      throw InputError("name the stores to import, like `crashrate merge runner-1/.crashrate`");
    for (auto& source : sources_) {
      if (source.ends_with("store.db")) source = fs::absolute(source).parent_path();
      if (!os::is_file(source + "/store.db"))
        throw InputError("{} is not a store: it has no store.db", source);
      Store::open(source).verify();
    }
    Store store = Store::open_or_create(invocation.store);
    std::string text;
    Json stores = Json::array();
    for (const auto& source : sources_) {
      const auto [added, updated, present, diverged] = store.merge(Store::open(source));
      text += fmt::format("{}: {} added, {} brought up to date, {} already here.\n", source,
                          counted(added, "run"), updated, present);
      for (const auto& id : diverged)
        text += fmt::format("  {} has gone on in both stores, and stays as it is here.\n", id);
      const auto runs = Store::open(source).runs();
      if (const auto early = std::ranges::count_if(
              runs, [](const RunEntry& run) { return !is_stage(run.id) && run.is_from_future(); });
          early > 0)
        text += fmt::format("  It has {} dated in the future; check that machine's clock.\n",
                            counted(early, "run"));
      stores.push_back({{"store", source},
                        {"added", added},
                        {"updated", updated},
                        {"present", present},
                        {"diverged", diverged}});
    }
    present(invocation, text, {{"stores", stores}});
    return ExitCode::as_expected;
  }

 private:
  Strings sources_;
};

const Registered<MergeCommand> merge_command({100, "merge", "Import the runs of other stores"});

}  // namespace
}  // namespace crashrate
