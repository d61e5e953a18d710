#pragma once

#include "campaign/campaign.h"
#include "model/stored_fields.h"
#include "report/json.h"
#include "report/sections.h"
#include "stats/interval.h"

namespace crashrate {

/// What every search is given.
struct Plan {
  std::vector<Case> cases;
  std::optional<std::int64_t> cap;  ///< The user's -n, where that limits a search.
  std::optional<SlurmPlan> slurm;
  Strings mask;  ///< As in MaskChoice, for every report of its run.
  Strings keep;
  std::optional<Revision> commit;  ///< Of the working folder, when the run began.
};
STORED_FIELDS(SlurmPlan, options, batch, tasks)
STORED_FIELDS(Plan, cases, cap, slurm, mask, keep, commit)

/// A higher cap could give an answer.
class TooFewTrials : public Inconclusive {
 public:
  using Inconclusive::Inconclusive;
};

/// The search's part of the time budget is over.
class OutOfTime : public Inconclusive {
 public:
  OutOfTime() : Inconclusive("the time budget ran out") {}
};

/// What to do about a result that is clean or inconclusive.
struct NextStep {
  std::string advice;     ///< Empty if the result needs nothing. With `more`, what that would be for.
  std::int64_t more = 0;  ///< For `resume --more`.
};

/// The date, the time and a random part.
std::string new_run_id(Seconds now);

/// The reason that an answer has until its search ends.
inline constexpr auto stopped_early = "it was stopped before its end";

/// What to do when an environment must be installed.
struct InstallTerms {
  bool may_skip = false;   ///< A refusal only skips that case.
  std::string further;     ///< What else the user agrees to. With this, they are asked only once.
  bool is_agreed = false;  ///< They were asked before the search began.
};

/// What to show while trials run.
struct LiveView {
  std::vector<int> arms;  ///< Each gets a line.
  Document document;
};

/// An arm of the run or of one of its stages.
struct ArmAddress {
  std::string run;  ///< Empty for none.
  int arm = 0;
};
STORED_FIELDS(ArmAddress, run, arm)

/// What a report is about, for a search that is a sequence of others.
struct Lead {
  ArmAddress subject;
  std::optional<Diagnosis> diagnosis;  ///< Of its bug, from whichever stage.
  Strings findings;                    ///< What the stages found, for a maintainer.
  Identifier release_matters_in;       ///< As in ArmDetails.
  std::string diffstat;                ///< Of the commit that brought the bug.
  Identifier raised_before;  ///< The exception with which the repro ends at the commit before that, if any.
  stats::Count unpinned;     ///< The faults that it had before its seeds were pinned, if they were.

  void add_evidence(Arm& arm) const {
    arm.details.release_matters_in = release_matters_in;
    if (diagnosis && !arm.groups.empty())
      arm.details.diagnosis.emplace(*diagnosis).bug = arm.groups.front().bug;
  }
};

/// One thing that a user can ask: a plan, the code that runs it, and an answer that can describe itself.
/// Derive from SearchOf. Each `run` below is the run that the search made, with its arms and their counts.
class Search {
 public:
  virtual ~Search() = default;

  /// Runs or resumes it, and stores the answer so far however that ends. It prints nothing.
  void carry_out(Campaign& campaign);
  /// Runs or resumes it as a stage of the campaign's run. Returns the stage's own run.
  Run carry_out_as_stage(Campaign& campaign, const std::string& name, Seconds budget = Seconds::max());
  /// A run with a new id. Cases that name no seed get one, the same for all.
  Run new_run(Strings command_line, double confidence);

  /// Nothing for a plain run, whose arms each have their own.
  virtual std::optional<std::string_view> verdict() const = 0;
  /// The answer in a few sentences.
  virtual Strings summary(const Run& run) const = 0;
  /// What follows that in the terminal, and is of no use to anyone else.
  virtual Strings local_notes() const { return {}; }
  /// Its own tables and lists, for the terminal and for reports alike.
  virtual Document sections(const Run& run, Detail detail) const = 0;
  /// The arm that shows the fault best. By default, the one whose fair rate has the highest lower bound.
  virtual int subject(const Run& run) const;
  virtual std::optional<Lead> lead() const { return std::nullopt; }
  /// The script or list that it has written for the user, not masked. Its path is empty if there is none.
  virtual Source result_file() const { return {}; }
  /// Any other that it has written beside that.
  virtual Source second_file() const { return {}; }
  /// False if its sections have a row for each arm, so that one arm is enough to show the fault.
  virtual bool lists_every_arm() const { return true; }
  virtual LiveView live_view(const Run&, int latest_arm) const { return {{latest_arm}}; }
  /// Lines that stand above that, also while one of its stages runs.
  virtual Strings progress() const { return {}; }
  virtual InstallTerms install_terms() const { return {}; }
  /// For a run that is complete.
  virtual NextStep next_step(const Run& run) const = 0;
  /// Changes the plan so that resuming goes further. Throws InputError if that could tell nothing new.
  virtual void allow_more(const Run& run, std::int64_t trials) = 0;

  virtual Status status(const Run& run) const;

  bool is_complete(const Run& run) const;
  /// The summary, and whether its trials were provoked.
  Strings answer_in_words(const Run& run) const;
  Json json(const Run& run) const;
  /// The arms, the sections and the summary.
  Document document(const Run& run, Detail detail) const;

  virtual bool owns_plan() const { return true; }  ///< For two searches that share a command.
  virtual Plan& shared() = 0;
  virtual std::optional<Revision> commit() const = 0;
  virtual StoredSearch stored() const = 0;
  virtual void load(const StoredSearch& stored) = 0;
  /// Shows it each text of the plan and of the answer.
  virtual void accept(TextVisitor& visitor) = 0;

  bool finished = false;    ///< Resuming it would do nothing.
  bool wants_more = false;  ///< It ended for want of trials.

 protected:
  /// Fills in the answer as it goes. Returns whether it has finished.
  virtual bool search(Campaign& campaign) = 0;
  /// The JSON fields of the answer, besides `verdict` and `summary`.
  virtual Json fields(const Run& run) const = 0;

  /// Calls `work`, and then clears `reason`, or sets it to why the work was Inconclusive. Returns whether the
  /// search has finished, which it has not if it ran out of time.
  bool conclude(const Campaign& campaign, std::string& reason, const std::function<void()>& work);
  /// For a search that has concluded with a reason. `more` would be worth running if it wants more.
  NextStep step_after_obstacle(std::int64_t more) const;
};

/// Gives a search its typed plan and answer, and stores them by their STORED_FIELDS. `Self` names its
/// `command`, and may set `answer_key` to store the answer under that key.
template <typename Self, std::derived_from<Plan> OwnPlan, typename Answer = std::nullptr_t>
class SearchOf : public Search {  // NOLINT(bugprone-crtp-constructor-accessibility): it never casts to Self.
 public:
  static constexpr auto answer_key = "answer";

  Plan& shared() final { return plan; }
  std::optional<Revision> commit() const final { return plan.commit; }

  StoredSearch stored() const final {
    nlohmann::json whole_plan = static_cast<const Plan&>(plan);
    to_json(whole_plan, plan);
    return {Self::command, to_text(whole_plan),
            to_text(nlohmann::json{
                {"finished", finished}, {"wants_more", wants_more}, {Self::answer_key, answer}})};
  }

  void load(const StoredSearch& stored) final {
    const auto whole_plan = from_text<nlohmann::json>(stored.plan);
    from_json(whole_plan, plan);
    from_json(whole_plan, shared());
    auto whole_answer = from_text<nlohmann::json>(stored.answer);
    finished = whole_answer.value("finished", false);
    wants_more = whole_answer.value("wants_more", false);
    if (const auto& own = whole_answer[Self::answer_key]; !own.is_null()) answer = own.template get<Answer>();
  }

  void accept(TextVisitor& visitor) final {
    visit_texts(shared(), visitor);
    visit_texts(plan, visitor);
    visit_texts(answer, visitor);
  }

  OwnPlan plan;
  Answer answer{};
};

/// With --check-output, plain trials of all the cases must print what those of `first` do. Provoked ones look
/// for a race, so each keeps its own output. Returns why no trial could be checked, if so.
std::string hold_to_output_of(const Case& first, Campaign& campaign, std::vector<Case>& cases);

/// The search that made the run. Throws Error if it is damaged, or of a later release.
std::unique_ptr<Search> load_search(const Run& run);

/// By command.
std::multimap<std::string, std::unique_ptr<Search> (*)()>& known_searches();

/// One of these, beside a search's `search`, lets its stored runs be read back.
template <typename Kind>
struct KnownSearch {
  KnownSearch() noexcept {
    known_searches().emplace(Kind::command,
                             []() -> std::unique_ptr<Search> { return std::make_unique<Kind>(); });
  }
};

}  // namespace crashrate
