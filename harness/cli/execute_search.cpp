#include "cli/execute_search.h"

#include "base/pattern.h"
#include "cases/targets.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "os/fd.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

Dialogue dialogue_for(const Invocation& invocation, const InstallTerms& terms) {
  return {say, [&invocation, terms, agreed_to_all = terms.is_agreed](const std::string& plan) mutable {
            if (agreed_to_all || confirm(invocation, plan + terms.further)) {
              agreed_to_all |= !terms.further.empty();
              return;
            }
            if (terms.may_skip) throw Unavailable("its environment is not built; pass --yes to install it");
            throw InputError("nothing was installed; pass --yes to agree without being asked");
          }};
}

std::shared_ptr<Cluster> cluster_for(const Invocation& invocation, const Store& store, const std::string& id,
                                     Plan& plan) {
  if (!invocation.slurm.empty() && !plan.slurm && store.key_of(id))
    throw InputError("the run began on this machine, and cannot move to Slurm midway");
  for (const auto& edit : invocation.slurm) edit(plan.slurm ? *plan.slurm : plan.slurm.emplace());
  if (!plan.slurm) return nullptr;
  if (std::ranges::any_of(plan.cases, [](const Case& spec) { return spec.after_fault.diagnose; }))
    throw InputError("--diagnose does not go with --slurm; run it on a node, as under salloc");
  return std::make_shared<Cluster>(*plan.slurm, id, store.files_folder(id) / "slurm", say);
}

void hint_at_whole_trial(const Invocation& invocation, const Search& search, const Run& run) {
  auto arm = std::ranges::find_if(
      run.arms, [](const Arm& one) { return !one.groups.empty() && verdict_of(one) != Verdict::skipped; });
  if (arm == run.arms.end()) return;
  // It should be a trial of the arm that has just been shown.
  if (const auto shown = run.arms.begin() + search.subject(run);
      !search.lists_every_arm() && !shown->groups.empty())
    arm = shown;
  Strings words{"crashrate", "show", run.id, "--trial", std::to_string(arm->groups.front().first_trial)};
  if (run.arms.size() > 1) words.insert(words.end(), {"--case", label(arm->spec)});
  say("for a whole trial: " + shell_join(concat({words, store_flag(invocation)})));
}

/// Returns whether it warned.
bool warn_of_dropped_input(const Plan& plan) {
  if (!os::has_piped_input() ||
      !std::ranges::all_of(plan.cases, [](const Case& spec) { return spec.work.input.empty(); }))
    return false;
  say("warning: trials do not get crashrate's standard input; to give them a file, pass --stdin FILE");
  return true;
}

void warn_of_rewritten_code(const Plan& plan) {
  static const Pattern in_f_string(
      R"re((^|[^A-Za-z0-9_])f("([^"]*[^{$"])?|'([^']*[^{$'])?)\{(trial|seed|tmp)\})re");
  for (const auto& word : plan.cases.empty() ? UserCommand{} : plan.cases.front().work.command) {
    if (const std::string name = in_f_string.extract(word); !name.empty())
      say(fmt::format(
          "warning: {{{0}}} in the command is replaced before Python sees it; to keep it, write {{{{{0}}}}}",
          name));
  }
}

ExitCode exit_code_for(Status status) {
  using enum ExitCode;
  return std::array{inconclusive, as_expected, unexpected, could_not_run}.at(
      static_cast<std::size_t>(status));
}

}  // namespace

ExitCode execute_search(const Invocation& invocation, Search& search, std::optional<Seconds> budget) {
  warn_of_rewritten_code(search.shared());
  Run run = search.new_run(invocation.command_line, invocation.confidence());
  Store store = Store::open_or_create(invocation.store);
  return execute_search(invocation, search, store, std::move(run), budget);
}

ExitCode execute_search(const Invocation& invocation, Search& search, Store& store, Run run,
                        std::optional<Seconds> budget) {
  const auto cluster = cluster_for(invocation, store, run.id, search.shared());
  run.search = search.stored();
  // A program that feeds a pipe may not have written yet, so it looks again at the end.
  const bool has_warned = warn_of_dropped_input(search.shared());
  Progress progress(search, budget);
  Campaign campaign(std::move(run), real_world(dialogue_for(invocation, search.install_terms()), cluster),
                    store, progress, budget);

  const auto show = [&] {
    const Run stored = store.load_run(campaign.stored());
    const std::string next = next_step_text(invocation, search, stored);
    present(invocation, to_terminal(search.document(stored, Detail::brief)), store, stored,
            [&](const Run& shown, Mask*) {
              Json json = load_search(shown)->json(shown);
              json["next"] = text_or_null(next);
              return json;
            });
    if (!has_warned) warn_of_dropped_input(search.shared());
    if (!next.empty()) say(next);
    hint_at_whole_trial(invocation, search, stored);
    if (const auto* plain = dynamic_cast<const RunCases*>(&search))
      write_for_ci(invocation, store, stored, plain->plan.no_skips);
    return exit_code_for(search.status(stored));
  };
  try {
    search.carry_out(campaign);
  } catch (const Stopped& stop) {
    const ExitCode code = show();
    say(stop.what());
    return code == ExitCode::as_expected ? ExitCode::inconclusive : code;
  } catch (...) {
    if (cluster && !campaign.key()) cluster->remove_folder();
    if (campaign.has_begun()) show();
    throw;
  }
  if (cluster && search.finished) cluster->remove_folder();
  return show();
}

Strings store_flag(const Invocation& invocation) {
  return invocation.store == Invocation{}.store ? Strings{} : Strings{"--store", invocation.store};
}

std::string next_step_text(const Invocation& invocation, const Search& search, const Run& run) {
  const auto resume = [&](const Strings& flags) {
    return shell_join(concat({{"crashrate", "resume", run.id}, flags, store_flag(invocation)}));
  };
  if (!search.is_complete(run)) return "to go on: " + resume({});
  if (is_stage(run.id)) return "";
  const auto [advice, more] = search.next_step(run);
  return more == 0 ? advice : advice + ": " + resume({"--more", std::to_string(more)});
}

std::vector<int> arms_named(const Run& run, const std::string& name) {
  std::vector<int> chosen;
  Strings labels;
  for (int index = 0; const auto& arm : run.arms) {
    const Case& spec = arm.spec;
    labels.push_back(label(spec));
    if (contains(Strings{"", labels.back(), spec.name + ":" + spec.variant, spec.variant}, name))
      chosen.push_back(index);
    ++index;
  }
  if (const auto place = to_integer(name).value_or(0);
      chosen.empty() && place >= 1 && place <= std::ssize(labels))
    return {static_cast<int>(place - 1)};
  if (chosen.empty() && !name.empty())
    throw InputError("the run has no case {}; it has {}", name, shell_join(labels));
  return chosen;
}

std::vector<Case> chosen_cases(const Invocation& invocation, const Strings& targets, bool all_variants) {
  std::vector<Case> cases;
  for (const auto& target : targets)
    std::ranges::move(resolve_target(target, all_variants ? Variants::all : Variants::default_only),
                      std::back_inserter(cases));
  if (!invocation.command || invocation.command->empty()) return cases;
  if (targets.empty()) return {command_case(*invocation.command)};

  for (auto& spec : cases) {
    if (spec.work.source.empty())
      throw InputError(
          "only a source takes arguments after --, and {} has a command; pass it a value with "
          "--param",
          label(spec));
    spec.work.arguments = *invocation.command;
  }
  return cases;
}

std::vector<Case> one_case(const Invocation& invocation, const Strings& targets, const CaseFlags& flags,
                           std::string_view verb) {
  auto cases = chosen_cases(invocation, targets);
  if (cases.size() != 1) throw InputError("name one target to {}, or a command after --", verb);
  flags.apply(cases);
  return cases;
}

}  // namespace crashrate
