#include "searches/operators/reduce_operators.h"

#include "base/pattern.h"
#include "environments/checkout.h"
#include "explain/bug.h"
#include "explain/role.h"
#include "operators/edits.h"
#include "operators/program.h"
#include "operators/recording.h"
#include "os/files.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "searches/operators/fresh_trials.h"

namespace crashrate {
namespace {

const KnownSearch<ReduceOperators> known_operator_search;

constexpr std::int64_t trials_to_verify = 10;
/// How often the search goes on from an earlier step, after fresh trials have shown that it was misled.
constexpr int most_steps_back = 2;

/// Shrinking changes the numbers in a message.
std::string longest_words_in(const std::string& message) {
  return std::string(
      trim(std::ranges::max(concat({{""}, split(message, "0123456789-")}), {}, &std::string::size)));
}

/// One run of the search.
class OperatorSearch {
 public:
  OperatorSearch(Campaign& campaign, OperatorPlan& plan, OperatorAnswer& answer)
      : campaign_(campaign), plan_(plan), answer_(answer), spec_(where_built(plan.cases.at(0))) {
    spec_.fence.is_up = spec_.fence.is_wanted;
  }
  OperatorSearch(const OperatorSearch&) = delete;
  OperatorSearch& operator=(const OperatorSearch&) = delete;
  ~OperatorSearch() {
    tester_.reset();
    os::remove_tree(work_);
    if (made_folder_) os::remove_if_empty(plan_.folder);
  }

  void carry_out() {
    learn_fault();
    find_suspect();
    OperatorReplay replay = first_replay();
    int arm = -1;
    for (int step = 0; arm < 0; ++step) {
      answer_.was_shrunk = false;
      oddities_.clear();
      const std::vector<OperatorReplay> chain =
          step <= most_steps_back ? shrink(replay) : std::vector{replay};
      arm = verify(chain.back());
      if (arm < 0 && chain.size() == 1)
        throw Inconclusive("{} alone did not show the same bug in a fresh process", name());
      replay = arm < 0 ? last_that_shows(chain) : chain.back();
    }
    finish(replay, arm);
  }

 private:
  [[nodiscard]] bool is_on_device() const { return fault_.outcome == Outcome::gpu_fault; }
  [[nodiscard]] const Identifier& name() const { return answer_.found->call.name; }
  void say(const std::string& news) const { campaign_.world().notify(news); }

  [[nodiscard]] std::optional<TrialRecord> known_fault() const {
    const auto& [run, arm] = plan_.known;
    const Store& store = campaign_.store();
    return store.load_trial(store.key_of(run).value(), arm,
                            store.load_run(run).arms.at(arm).groups.at(0).first_trial);
  }

  void learn_fault() {
    Case spec = spec_;
    spec.fence.fills_caches = spec.fence.is_up;
    spec.options.jobs = 1;
    if (!campaign_.is_prepared(campaign_.add_arm(spec)))
      throw Inconclusive("the case with the fault cannot run: {}", campaign_.run().arms[0].reason);
    const FreshQuota quota{plan_.cap.value_or(usual_baseline_cap), 1, spec.counting.match.empty()};
    const auto trial =
        plan_.known.run.empty() ? run_fresh_trials(campaign_, 0, quota, device_faults_) : known_fault();
    const Arm& arm = campaign_.run().arms[0];
    if (!trial && arm.tally.of(Role::clean) == 0)
      throw Inconclusive("no trial passed or was the fault: {}",
                         other_ending(campaign_.stored_run().arms.at(0)));
    if (!trial)
      throw TooFewTrials("there was no fault to follow in {}", counted(arm.tally.trials(), "trial"));
    fault_ = trial->ending;
    next_trial_ = trial->request.number;
    tries_ = next_trial_ == 1 ? 3 : 4 * next_trial_;
    if (fault_.outcome == Outcome::hung || fault_.outcome == Outcome::wrong_result)
      throw Inconclusive("it {}, and only a crash, a fault on the GPU or an exception is followed",
                         fault_.outcome == Outcome::hung ? "hangs" : "gives a wrong result");
    bug_ = commonest_bug({{Role::fault, 1, 0, fault_}}, false);
    // An operator shares its work among threads, and a smaller call of it does not.
    if (!fault_.bug.place.empty()) bug_.value = fault_.bug.place;
    answer_.reduction.bug = bug_.value;
    answer_.reduction.signature = fault_.signature;
    if (is_on_device() && device_faults_.left() > 0)
      say(fmt::format("this will fault the GPU again, at most {} (--max-device-faults)",
                      counted(device_faults_.left(), "time")));
  }

  /// Its suspect is of a trial that showed the bug.
  Recording record(OperatorLevel level, const std::string& with_values = "") {
    Recording recording;
    for (std::int64_t tried = 0; tried < tries_; ++tried, ++next_trial_) {
      device_faults_.require_one(is_on_device() ? 1 : 0);
      Launch launch = campaign_.launch_of(0);
      record_operators(launch, work_ / "recording", level, with_values);
      const TrialRecord trial = campaign_.run_aside(0, next_trial_, launch);
      if (trial.ending.outcome == Outcome::gpu_fault) device_faults_.add();
      recording = read_recording(work_ / "recording", level, trial.ending);
      showed_when_recorded_ = is_bug(trial.ending.bug, bug_);
      if (showed_when_recorded_) return recording;
      if (campaign_.is_out_of_time()) throw OutOfTime();
      if (!recording.has_calls) break;
    }
    recording.suspect.reset();
    return recording;
  }

  void find_suspect() {
    say("recording its operators");
    Recording recording = record(OperatorLevel::dispatch);
    const bool showed = showed_when_recorded_;
    // An exception that no operator has raised is not one of a compiled kernel either.
    const bool may_be_compiled = recording.uses_compile && (!showed || fault_.outcome != Outcome::failed);
    if (!recording.suspect && !(showed && is_on_device()) && !may_be_compiled &&
        (showed || recording.has_calls))
      recording = record(OperatorLevel::function);
    if (!recording.suspect && may_be_compiled)
      throw Inconclusive(
          "it uses torch.compile, whose kernels are no operators, so this does not apply. Dynamo has a "
          "minifier of "
          "its own: run it with TORCHDYNAMO_REPRO_AFTER=aot");
    if (!recording.has_calls) throw Inconclusive("it called no torch operator from Python");
    if (!recording.suspect)
      throw Inconclusive("{}; `reduce --lines` does not need that",
                         showed || showed_when_recorded_
                             ? "it was in no torch operator when it faulted, so there is none to replay"
                             : "the bug did not show while its operators were recorded, which slows it and "
                               "waits for the GPU");
    suspect_ = *recording.suspect;
    answer_.found = {.bug = fault_.bug.id, .call = suspect_.at_fault()};
    note_operator(0, *answer_.found);
  }

  void note_operator(int arm, const OperatorAtFault& found) {
    ArmDetails details = campaign_.run().arms.at(arm).details;
    details.operator_at_fault = found;
    campaign_.set_details(arm, details);
  }

  /// The case that runs a text, and nothing else of the user's but the environment and the variables.
  Case case_for(const std::string& text, const std::string& file_name, const OperatorReplay& replay) {
    const fs::path folder = campaign_.files_folder() / "repros" / fingerprint({text});
    fs::create_directories(folder);
    if (!os::is_file(folder / file_name)) os::write_file(folder / file_name, text);
    copy_values(replay, folder);
    Case spec{.name = file_name, .software = spec_.software, .options = spec_.options, .fence = spec_.fence};
    spec.work = {
        .directory = folder, .source = folder / file_name, .env = spec_.work.env, .gpu = uses_gpu(replay)};
    for (const char* name : {"PYTHONPATH", "PYTHONHASHSEED", "CRASHRATE_SEED"}) spec.work.env.erase(name);
    spec.options.provoke = spec.options.check_output = "";
    spec.options.check_nan = false;
    spec.options.jobs = 1;
    spec.schedule = {.searched = true, .seed = fresh_seed(spec_)};
    spec.counting.match = {bug_};
    if (fault_.outcome == Outcome::failed) {
      spec.counting.match = {{MatchKind::outcome, "failed"}};
      if (const std::string words = longest_words_in(suspect_.message); !words.empty())
        spec.counting.match.push_back({MatchKind::text, words});
    }
    return spec;
  }

  void copy_values(const OperatorReplay& replay, const fs::path& folder) const {
    for (const std::int64_t storage : replay.real_storages)
      fs::copy_file(suspect_.values + std::to_string(storage), folder / values_file(storage),
                    fs::copy_options::overwrite_existing);
  }

  /// Returns its arm, or -1 if no trial showed the bug.
  int run_afresh(const Case& spec, std::int64_t trials) {
    device_faults_.require_one();
    const int arm = campaign_.add_arm(spec);
    if (!campaign_.is_prepared(arm)) throw Inconclusive("{}", campaign_.run().arms[arm].reason);
    // Enough must be left for the repro in C++.
    if (is_on_device() && device_faults_.left() <= trials) trials = 1;
    return run_fresh_trials(campaign_, arm, {tries_, trials}, device_faults_) ? arm : -1;
  }

  bool shows_afresh(const OperatorReplay& replay) {
    Case spec = case_for(python_repro(replay), "repro.py", replay);
    spec.variant = "candidate " + fingerprint({spec.work.source}, 6);
    return run_afresh(spec, 1) >= 0;
  }

  bool is_worth_verifying(const OperatorReplay& replay) try {
    copy_values(replay, work_ / "warm");
    const std::string candidate = candidate_for(replay);
    tester_->run({candidate}, {tries_, 1, 1});
    return tester_->seen(candidate).faults.k > 0;
  } catch (const DeviceFaults::UsedUp&) {
    answer_.ran_out_of_faults = true;
    return true;
  }

  OperatorReplay first_replay() {
    std::vector<OperatorReplay> replays = replays_of(suspect_);
    if (replays.empty())
      throw Inconclusive("{} cannot be written down, because {}", name(),
                         obstacle_in(suspect_.call ? *suspect_.call : *suspect_.forward));
    say(fmt::format("replaying {} alone", name()));
    if (!is_on_device() && uses_gpu(replays.front()))
      say(fmt::format("a smaller call may fault the GPU, at most {} (--max-device-faults)",
                      counted(device_faults_.left(), "time")));
    fs::create_directories(work_ / "warm");
    tester_.emplace(campaign_, campaign_.world().prepare(case_for("", "repro.py", replays.front())).launch,
                    work_ / "warm", WarmTarget{fault_, suspect_.exception, suspect_.message}, device_faults_);
    for (const auto& replay : replays) {
      if (is_worth_verifying(replay)) return replay;
    }
    const std::string failure = tester_->last_failure();
    if (plan_.may_use_values && suspect_.call && obstacle_in(*suspect_.call).empty()) {
      say("recording again, with the values of its inputs");
      if (const auto again = record(suspect_.level, suspect_.call->name).suspect; again && again->call) {
        suspect_ = *again;
        replays = {replay_with_values(suspect_), replays.front()};
        if (is_worth_verifying(replays.front())) return replays.front();
      }
    }
    // A fork has another heap than a fresh process, and a bad access may need that.
    for (const auto& replay : std::span(replays).first(std::min<std::size_t>(2, replays.size()))) {
      if (!is_on_device() && shows_afresh(replay)) return replay;
    }
    throw Inconclusive(
        "it faults in {}, but not with that alone or after the operators just before it{}. The damage may "
        "have been done earlier; try `reduce --lines`",
        name(), failure.empty() ? "" : " (" + one_line(failure, 200) + ")");
  }

  /// Each replay that was the best so far, from the given one on.
  std::vector<OperatorReplay> shrink(const OperatorReplay& start) {
    Strings chain{candidate_for(start)};
    const auto found = [&](const std::string& best) {
      chain.erase(std::ranges::find(chain, best), chain.end());
      chain.push_back(best);
    };
    try {
      Reducer reducer(editor_, *tester_, chain.front(), found);
      if (tester_->seen(chain.front()).faults.k > 0) {
        reducer.minimize();
        answer_.reduction.passes = reducer.passes();
        answer_.was_shrunk = true;
        for (auto& oddity : oddities_in(replay_in(chain.back()))) {
          if (reducer.test(candidate_for(oddity.without)) == Shows::no_fault)
            oddities_.push_back(std::move(oddity));
        }
      }
    } catch (const DeviceFaults::UsedUp&) {
      answer_.ran_out_of_faults = true;
    }
    tester_->stop();
    std::vector<OperatorReplay> replays;
    for (const auto& candidate : chain) replays.push_back(replay_in(candidate));
    return replays;
  }

  /// The last of the chain does not show the bug in a fresh process, and the first is taken to.
  OperatorReplay last_that_shows(const std::vector<OperatorReplay>& chain) {
    std::size_t good = 0;
    std::size_t bad = chain.size() - 1;
    // On the GPU, each look would cost a fault.
    while (bad - good > 1 && !is_on_device()) {
      const std::size_t middle = (good + bad) / 2;
      (shows_afresh(chain[middle]) ? good : bad) = middle;
    }
    for (std::size_t index = good + 1; index < chain.size(); ++index)
      tester_->refuse(candidate_for(chain[index]));
    return chain[good];
  }

  /// The user may have put files of their own there since the search began.
  void choose_output_folder() {
    const auto is_ours = [&](const fs::path& file) {
      return contains(plan_.replaceable, sha256(os::read_or_empty(file)));
    };
    const bool is_free = !plan_.folder.empty() && std::ranges::all_of(results_in(plan_.folder), is_ours);
    output_ = is_free ? plan_.folder : campaign_.files_folder();
    made_folder_ |= fs::create_directories(output_) && is_free;
  }

  void write_result(const fs::path& name, std::string_view bytes) {
    plan_.replaceable.emplace_back(sha256(bytes));
    os::replace_file(output_ / name, bytes);
  }

  void write_values(const OperatorReplay& replay) {
    for (const std::int64_t storage : replay.real_storages)
      write_result(values_file(storage), os::read_file(suspect_.values + std::to_string(storage)));
  }

  int verify(const OperatorReplay& replay) {
    say("verifying repro.py");
    Case spec = case_for(python_repro(replay), "repro.py", replay);
    choose_output_folder();
    // It runs as if it were in the user's folder, where `report --include` can also name its files of values.
    if (output_ == plan_.folder) {
      write_values(replay);
      spec.work.directory = output_;
      spec.work.place = output_ / "repro.py";
    }
    const int arm = run_afresh(spec, std::max(trials_to_verify, tries_));
    for (const std::int64_t storage : arm < 0 ? replay.real_storages : Integers{})
      fs::remove(output_ / values_file(storage));
    return arm;
  }

  void verify_cpp(const OperatorReplay& replay, OperatorAtFault& found) {
    const std::string text = cpp_repro(replay, operator_title(found));
    answer_.why_no_cpp = "its operators or their arguments are not all in libtorch";
    if (text.empty()) return;
    try {
      campaign_.skip_what_does_not_compile();
      answer_.cpp_arm = run_afresh(case_for(text, "repro.cpp", replay), std::max(trials_to_verify, tries_));
      answer_.why_no_cpp = answer_.cpp_arm < 0 ? "the same calls in C++ did not show the same bug" : "";
    } catch (const Inconclusive& obstacle) {
      answer_.why_no_cpp = one_line(obstacle.what(), 300);
    }
    if (answer_.cpp_arm >= 0) found.cpp = text;
  }

  void write_results(const OperatorReplay& replay, const std::string& cpp) {
    choose_output_folder();
    for (const auto& earlier : results_in(output_)) fs::remove(earlier);
    write_values(replay);
    answer_.reduction.script = python_repro(replay);
    answer_.reduction.script_file = output_ / "repro.py";
    write_result("repro.py", answer_.reduction.script);
    if (cpp.empty()) return;
    answer_.cpp_file = output_ / "repro.cpp";
    write_result("repro.cpp", cpp);
  }

  void finish(const OperatorReplay& replay, int arm) {
    Reduction& reduction = answer_.reduction;
    OperatorAtFault& found = answer_.found.value();
    // The sanitizer sees more than a trial on the GPU would. Elsewhere a fork's word is not enough.
    for (const auto& [phrase, without] : oddities_) {
      if (!contains(found.only_with, phrase) && (is_on_device() || !shows_afresh(without)))
        found.only_with.push_back(phrase);
    }
    for (const auto& call : replay.calls) reduction.minimal.push_back(call.name);
    for (const std::int64_t storage : replay.real_storages) reduction.needs.push_back(values_file(storage));
    for (const auto& [name, value] : campaign_.run().arms.at(arm).spec.work.env)
      answer_.variables.push_back(name);
    reduction.left = std::ssize(replay.calls);
    reduction.trials = tester_->trials();
    reduction.fresh_arm = arm;
    answer_.used_sanitizer = tester_->uses_sanitizer();

    OperatorAtFault smallest = found;
    // A backward operator's own inputs are known only as the program gave them.
    if (!replay.runs_backward) smallest.call.arguments = replay.calls.back().arguments;
    smallest.call.file.clear();
    verify_cpp(replay, smallest);
    write_results(replay, smallest.cpp);
    note_operator(0, found);
    found.cpp = smallest.cpp;
    for (const int verified : {arm, answer_.cpp_arm}) {
      if (verified < 0) continue;
      smallest.bug = campaign_.stored_run().arms.at(verified).groups.at(0).ending.bug.id;
      note_operator(verified, smallest);
    }
    reduction.conclusive = true;
  }

  Campaign& campaign_;
  OperatorPlan& plan_;
  OperatorAnswer& answer_;
  Case spec_;
  fs::path work_ = campaign_.files_folder() / "scratch";
  DeviceFaults device_faults_{answer_.device_faults, plan_.most_device_faults};
  Ending fault_;
  Match bug_;
  std::int64_t next_trial_ = 1;  ///< Whose seed a recording gets.
  std::int64_t tries_ = 1;       ///< Trials in which a program that has the bug should show it.
  bool showed_when_recorded_ = false;
  fs::path output_;
  bool made_folder_ = false;
  Suspect suspect_;
  ReplayEditor editor_;
  std::optional<WarmTester> tester_;
  std::vector<Oddity> oddities_;  ///< Those of the latest shrunk replay without which it was clean.
};

}  // namespace

std::vector<fs::path> results_in(const fs::path& folder) {
  return os::glob(folder, fmt::format("{{repro.py,repro.cpp,{}*}}", real_values_start));
}

bool ReduceOperators::search(Campaign& campaign) {
  answer = {};
  return conclude(campaign, answer.reduction.reason,
                  [&] { OperatorSearch(campaign, plan, answer).carry_out(); });
}

}  // namespace crashrate
