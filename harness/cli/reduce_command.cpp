#include <algorithm>
#include <array>

#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "evidence/outbox.h"
#include "evidence/output_kind.h"
#include "fence/fence.h"
#include "os/files.h"
#include "os/variables.h"
#include "searches/operators/reduce_operators.h"
#include "searches/reduce/reduce.h"
#include "shipped/shipped.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

class ReduceCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "",
                 "A source, notebook or case; or a command after --. With --imports it may be left out",
                 into(targets_));
    flags.toggle("--lines", "Remove statements from a " + source_extensions() + " target", into(lines_));
    flags.toggle("--tests", "Remove tests from the pytest or GoogleTest command after --", into(tests_));
    flags.toggle("--operators", "Replay the torch operator that faults by itself, in Python and in C++",
                 into(operators_));
    declare_device_fault_cap(flags, operator_search_.plan.most_device_faults);
    flags.value("--items", "FILE",
                "Remove lines of this file, which stand for the word {items} in the command or the client",
                into(items_));
    flags.value("-o,--output", "FILE",
                "Where to write the result, and the best so far (in the store). With --operators, a folder",
                into(output_));
    case_flags_.declare_for_search(flags, "The most trials of the whole, to learn its fault (300)");
    case_flags_.declare_fence(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    const Case& given = case_flags_.given();
    if (targets_.empty() && !invocation.command && !given.work.imports.empty())
      targets_ = {shipped_root() / "cases/scripts/imports.py"};
    plan_.cases = chosen_cases(invocation, targets_);
    if (plan_.cases.size() != 1) throw InputError("name one target to reduce, or give --imports a,b,c");
    case_flags_.apply(plan_.cases);
    plan_.cap = case_flags_.cap();

    if (std::ranges::count(std::array{lines_, tests_, operators_, !items_.empty()}, true) > 1)
      throw InputError("give only one of --lines, --tests, --operators and --items");
    if (operators_) return reduce_operators(invocation);
    if (lines_ || !given.work.imports.empty()) take_source_from_command(plan_.cases.front());
    const Case spec = plan_.cases.front();
    require_free_output(invocation, spec);
    if (lines_) {
      plan_lines(spec);
    } else if (tests_) {
      if (kind_of(spec.work).unit() != Unit::tests)
        throw InputError(
            "--tests needs a pytest command or a GoogleTest program, as in: reduce --tests -- python3 -m "
            "pytest tests");
      plan_.what = Unit::tests;
    } else if (!items_.empty()) {
      plan_items(spec);
    } else if (given.work.imports.empty() && (!given.work.preload.empty() || spec.work.imports.empty())) {
      if (spec.work.preload.empty())
        throw InputError(
            "say what to reduce: --lines, --tests, --operators, --items FILE, --imports a,b,c or --preload "
            "LIB...");
      plan_.what = Unit::preloads;
    }
    require_fence(invocation, spec.fence);
    return execute_search(invocation, search_, case_flags_.budget());
  }

 private:
  ExitCode reduce_operators(const Invocation& invocation) {
    OperatorPlan& plan = operator_search_.plan;
    operator_search_.shared() = plan_;
    plan.of_operators = true;
    Case& spec = plan.cases.front();
    take_source_from_command(spec);
    if (kind_of(spec.work).is_compiled())
      throw InputError("--operators records what Python calls, so it does not take {}",
                       spec.work.source.filename().string());
    if (!output_.empty()) plan.folder = fs::absolute(output_).lexically_normal();
    if (!output_.empty()) require_free_folder(invocation, plan);
    require_fence(invocation, spec.fence);
    return execute_search(invocation, operator_search_, case_flags_.budget());
  }

  static void require_free_folder(const Invocation& invocation, OperatorPlan& plan) {
    require_writable_folder(plan.folder);
    for (const auto& file : results_in(plan.folder)) {
      // Files of values belong to the script beside them.
      const fs::path result = file.stem() == "repro" ? file : plan.folder / "repro.py";
      if (os::is_same_file(file, plan.cases.front().work.source) ||
          !is_earlier_result(invocation.store, Reduce::command, result))
        throw InputError(
            "-o would overwrite {}, which is the target or not the result of an earlier reduction; name "
            "another folder",
            file.string());
      plan.replaceable.emplace_back(sha256(os::read_file(file)));
    }
  }

  void require_free_output(const Invocation& invocation, const Case& spec) {
    if (output_.empty()) return;
    require_writable(output_);
    plan_.output = fs::absolute(output_);
    for (const auto& file : {spec.work.source, spec.file, spec.work.input, fs::path(items_)}) {
      if (os::is_same_file(plan_.output, file))
        throw InputError("-o names the target itself, or another of its files; choose another");
    }
    if (has_content(plan_.output) && !is_earlier_result(invocation.store, Reduce::command, plan_.output))
      throw InputError(
          "-o would overwrite {}, which is not the result of an earlier reduction; name another file to "
          "write, or remove that one",
          plan_.output.string());
  }

  static void require_fence(const Invocation& invocation, const Fencing& fence) {
    if (!fence.is_wanted) {
      require_consent(invocation, unfenced_warning);
    } else if (const std::string obstacle = obstacle_to_fencing(fence); !obstacle.empty()) {
      throw InputError(
          "reducing runs your code with parts missing, and {}. Reduce on another machine, or if there is "
          "nothing that the code could destroy, pass --no-fence",
          obstacle);
    }
  }

  void plan_lines(const Case& spec) {
    if (kind_of(spec.work).unit() != Unit::statements)
      throw InputError("--lines needs a {} target, as in: reduce --lines train.py -- ARGUMENTS",
                       source_extensions());
    plan_.what = Unit::statements;
  }

  void plan_items(const Case& spec) {
    if (!fs::exists(items_) || os::is_folder(items_)) throw InputError("there is no file {}", items_);
    const std::string text = plain_text(os::read_file(items_));
    if (text.find('\0') != std::string::npos) throw InputError("{} is not text in UTF-8", items_);
    plan_.items = split(text, "\n");
    if (plan_.items.empty()) throw InputError("{} has no line", items_);
    // Each argument also takes a pointer.
    if (const auto limit = os::room_for_arguments(); std::ssize(text) + (8 * std::ssize(plan_.items)) > limit)
      throw InputError(
          "the lines of {} do not fit a command, which takes {} here; have the program read them from a "
          "file, or give fewer",
          items_, format_size(limit));
    plan_.pattern = spec.work.source.empty() ? spec.work.command : spec.work.arguments;
    if (!contains(plan_.pattern, items_word) && !contains(spec.work.serving.client, items_word))
      throw InputError("put {} in the command, as a word of its own; it becomes one argument for each line",
                       items_word);
    plan_.what = Unit::items;
    plan_.cases = {with_items(spec, plan_.pattern, plan_.items)};
  }

  bool lines_ = false;
  bool tests_ = false;
  bool operators_ = false;
  std::string items_;
  std::string output_;
  Strings targets_;
  CaseFlags case_flags_;
  ReduceOperators operator_search_;
  Reduce search_;
  ReducePlan& plan_ = search_.plan;
};

const Registered<ReduceCommand> reduce_command(
    {30, "reduce",
     "Find the fewest statements, tests, operators, imports or items that still show the same bug",
     takes_command | takes_slurm});

}  // namespace
}  // namespace crashrate
