#include "workflows/occurrence.h"

#include "base/pattern.h"
#include "environments/packages.h"
#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/role.h"
#include "inspect/gpu.h"
#include "os/machine.h"
#include "os/variables.h"
#include "prepare/launch.h"
#include "privacy/mask.h"
#include "privacy/secrets.h"
#include "report/stack_text.h"
#include "snapshot/job_parts.h"

namespace crashrate {
namespace {

/// Beyond this, running a job again and again is no advice.
constexpr Seconds short_enough_to_repeat(120);

template <typename Self>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it never casts to Self.
class OneOccurrence : public SearchOf<Self, OccurrencePlan, OccurrenceAnswer> {
 public:
  std::optional<std::string_view> verdict() const override { return std::nullopt; }
  Strings summary(const Run&) const override { return this->answer.facts; }
  Document sections(const Run&, Detail) const override {
    const Strings& places = this->answer.places;
    return places.empty() ? Document{}
                          : Document{doc::item("Where it was:", {doc::Code{join(places, "\n")}})};
  }
  void allow_more(const Run& run, std::int64_t) override {
    throw InputError("the run {} is of one occurrence, and cannot have more trials; use `run` or `triage`",
                     run.id);
  }

 protected:
  bool search(Campaign&) override { return true; }
  Json fields(const Run&) const override {
    const Seconds paused = this->answer.paused;
    return {{"paused", paused > Seconds::zero() ? Json(paused.count()) : Json()}};
  }

  /// With a name in place of a command that is not known.
  static std::string command_of(const Run& run) {
    const Strings& command = run.arms.at(0).spec.work.command;
    return command.empty() ? "COMMAND" : shell_join(command);
  }
};

class Watch final : public OneOccurrence<Watch> {
 public:
  static constexpr auto command = "watch";

  NextStep next_step(const Run& run) const override {
    const Arm& arm = run.arms.at(0);
    if (arm.groups.empty() || arm.tally.of(Outcome::killed) > 0) return {};
    const Ending& ending = arm.groups.front().ending;
    if (ending.outcome == Outcome::gpu_fault && ending.kernel.empty() && ending.suspects.size() != 1)
      return {"to have the driver name the kernel next time: crashrate watch --gpu-dump -- " +
              command_of(run)};
    if (!is_fault(ending.outcome))
      return {"to learn how often it fails: crashrate run -n 10 -- " + command_of(run)};
    return {fmt::format(
        "{}to learn how often it happens, and make it smaller: crashrate triage {}-- {}",
        arm.busy > short_enough_to_repeat ? "start the job from a checkpoint just before this; then, " : "",
        ending.outcome == Outcome::hung
            ? fmt::format("--timeout {:.0f}s ",
                          std::ceil(std::min(arm.busy, short_enough_to_repeat).count()) + 5)
            : "",
        command_of(run))};
  }
};

class Inspect final : public OneOccurrence<Inspect> {
 public:
  static constexpr auto command = "inspect";

  NextStep next_step(const Run& run) const override {
    const Arm& arm = run.arms.at(0);
    const Ending* ending = arm.groups.empty() ? nullptr : &arm.groups.front().ending;
    const std::string job = command_of(run);
    if (ending == nullptr || ending->outcome == Outcome::hung)
      return {"to be told when it stops making progress, and why: crashrate watch --stall 10m -- " + job};
    if (ending->outcome == Outcome::gpu_fault)
      return {"to learn the kernel and the line that launched it: crashrate watch --gpu-dump -- " + job};
    if (ending->observed == Observed::core)
      return {
          fmt::format("if the job is short, to learn how often it happens: crashrate triage -- {0}\n"
                      "if not, to have the next crash explained with its output: crashrate watch -- {0}",
                      job)};
    return {"to have every stack at the next crash or stall: crashrate watch --stall 10m -- " + job};
  }
};

const KnownSearch<Watch> known_watch;
const KnownSearch<Inspect> known_inspect;

template <typename Kind>
StoredSearch stored_as(const OccurrencePlan& plan, const OccurrenceAnswer& answer) {
  Kind search;
  search.plan = plan;
  search.answer = answer;
  search.finished = true;
  return search.stored();
}

/// From the folders that its libraries and its frames are in. The job's own Python is not run.
std::vector<Package> packages_seen(const Snapshot& job, const Ending& ending) {
  static const Pattern site("^(/.*/(?:site|dist)-packages)/");
  Strings files;
  for (const auto& libraries : job.mapped) files.insert(files.end(), libraries.begin(), libraries.end());
  for (const auto& frame : ending.printed_python) files.push_back(frame.file);
  PythonInfo python;
  for (const auto& file : files) {
    if (const fs::path folder = site.extract(file); !folder.empty() && !contains(python.folders, folder))
      python.folders.push_back(folder);
  }
  return installed_packages({}, python);
}

OccurrenceAnswer answer_for(const Sighting& seen, const Ending& ending, bool is_watched) {
  const Snapshot& job = seen.job;
  OccurrenceAnswer answer{seen.facts, seen.paused};
  if (ending.outcome != Outcome::hung || (job.alive.size() > 1 && ending.places.empty()))
    answer.places = places_of(job.alive);
  if (constexpr std::size_t most_places = 16; answer.places.size() > most_places) {
    answer.places.resize(most_places);
    add_to(answer.places, "and {} more", job.alive.size() - most_places);
  }
  if (ending.outcome == Outcome::passed && !job.alive.empty())
    add_to(answer.facts, "It was not stuck in one place{}.",
           is_watched ? ", so it is slow, or loops without end" : "");
  if (ending.outcome == Outcome::hung && ending.observed == Observed::live && !is_watched &&
      !cause_of(ending, {}))
    answer.facts.emplace_back("So short a look cannot show that it would never have gone on.");
  if (const Thread* culprit = culprit_of(ending);
      culprit != nullptr && culprit->frames.front().path.ends_with(" (deleted)"))
    add_to(answer.facts, "{} has no names, because it was removed or replaced while the job ran.",
           culprit->frames.front().path);
  if (!job.source)
    answer.facts.insert(answer.facts.begin(), fmt::format("That was on {}, after {}.", os::host_name(),
                                                          format_duration(seen.duration)));
  return answer;
}

}  // namespace

Occurrence::Occurrence(Strings command_line, Strings inputs, std::string job_name)
    : inputs_(std::move(inputs)),
      job_name_(std::move(job_name)),
      run_{new_run_id(unix_now()), unix_now(), std::move(command_line), CRASHRATE_VERSION, 0.95} {}

void Occurrence::expect(const std::set<Strings>& mapped) {
  examining_ =
      std::async(std::launch::async, [this, early = TrialRecord{.mapped = {mapped.begin(), mapped.end()}}] {
        examined_.push_back(examiner_.examine(early, 0));
      });
}

/// A core and a log may be from another machine, and asking the driver is too slow for a live process.
Conditions Occurrence::conditions_of(const Sighting& seen, const Case& spec) {
  const Ending& ending = trial_.ending;
  Conditions conditions;
  if (inputs_.empty()) {
    if (!machine_ && is_fault(ending.outcome)) machine_ = survey_machine(seen.variables);
    const Machine plain{.kernel = os::kernel_release(), .cpu = os::cpu_model(), .cpus = os::usable_cpus()};
    conditions = conditions_for(spec, {.variables = seen.variables}, machine_.value_or(plain));
    conditions.options = Conditions().options;
  }
  if (seen.job.source != Observed::log && ending.outcome != Outcome::passed)
    conditions.packages = packages_seen(seen.job, ending);
  return conditions;
}

void Occurrence::take(const Sighting& seen) {
  const Snapshot& job = seen.job;
  const bool is_watched = inputs_.empty();
  trial_ = {.request = {1, 0, 1},
            .started = run_.started,
            .duration = seen.duration,
            .node = is_watched ? os::host_name() : "",
            .ending = ending_of(job),
            .output = output_to_keep(job),
            .mapped = {job.mapped.begin(), job.mapped.end()},
            .notes = {job.notes.begin(), job.notes.end()}};
  Strings secrets = secret_values(seen.variables.empty() ? os::current_variables() : seen.variables);
  for (const auto& variables : seen.more_variables) secrets = concat({secrets, secret_values(variables)});
  hide_in_output(secrets, trial_);
  // A later `report` may not have the job's variables.
  Strings command = seen.command;
  for (auto& word : command) hide_values(word, secrets);
  for (auto& word : run_.command_line) hide_values(word, secrets);
  const Ending& ending = trial_.ending;
  Strings names;
  for (const auto& input : inputs_) names.push_back(fs::path(input).filename());
  const Case spec{.name = command.empty() ? first_few(names, 3) : join(command, " "),
                  .work = {.directory = seen.directory, .command = command}};
  Arm arm{spec, conditions_of(seen, spec), Stop::once};
  if (examining_.valid()) examining_.get();
  if (ending.outcome != Outcome::passed)
    examined_.push_back(examiner_.examine(trial_, arm.conditions.driver_cuda));
  std::erase_if(examined_,
                [](const Examination& one) { return one.libraries.empty() && one.findings.empty(); });
  add_to_arm({}, trial_, arm);
  for (const auto& found : examined_) add_to_arm(found, trial_, arm);
  run_.arms = {arm};

  OccurrencePlan plan{{.cases = {spec}}, inputs_};
  OccurrenceAnswer answer = answer_for(seen, ending, is_watched);
  if (is_watched) answer.part = part_seen(seen, ending, job_name_);
  run_.search = is_watched ? stored_as<Watch>(plan, answer) : stored_as<Inspect>(plan, answer);
}

void Occurrence::take(const JoinedJob& joined) {
  const Run& run = joined.run;
  const Store store = Store::open(joined.store);
  run_.arms = run.arms;
  const Arm& arm = run.arms.at(0);
  trial_ = store.load_trial(store.key_of(run.id).value(), 0, 1).value();
  if (!arm.groups.empty()) trial_.ending = arm.groups.front().ending;
  Watch watch;
  watch.load(run.search);
  watch.answer.part = {};
  run_.search = stored_as<Inspect>({{.cases = {arm.spec}}, inputs_}, watch.answer);
}

Run Occurrence::save(Store& store) {
  return store.load_run(store.put_run_of_one(run_, trial_, role_of(trial_, run_.arms.at(0).spec)));
}

}  // namespace crashrate
