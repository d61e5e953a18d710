#include "searches/reduce/reduction.h"

#include <algorithm>

namespace crashrate {

std::string inconclusive_sentence(const Reduction& reduction) {
  const std::string smallest = reduction.minimal.size() > 12 ? "" : join(reduction.minimal, ", then ");
  return fmt::format("Inconclusive: {}.{}", reduction.reason,
                     smallest.empty() ? "" : " The smallest set that faulted is " + smallest + ".");
}

std::int64_t more_baseline(const Run& run) {
  return std::max(usual_baseline_cap, 3 * trials_in(run));
}

void extend_baseline(const Reduction& reduction, std::int64_t trials, Plan& plan) {
  if (reduction.conclusive) throw InputError("the search has its answer, which more trials would not change");
  plan.cap = plan.cap.value_or(usual_baseline_cap) + trials;
}

void find_unproven(Reducer& reducer, Reduction& reduction) {
  for (std::size_t index = 0; index < reduction.minimal.size(); ++index) {
    Strings rest = reduction.minimal;
    rest.erase(rest.begin() + index);
    if (reducer.test(ReducibleList::text_of(rest)) == Shows::nothing)
      reduction.unproven.push_back(reduction.minimal[index]);
  }
}

Json reduction_json(const Reduction& reduction) {
  return {{"items", reduction.items},
          {"minimal", reduction.conclusive ? Json(reduction.minimal) : Json()},
          {"order_matters", reduction.order_matters ? Json(*reduction.order_matters) : Json()},
          {"unproven", reduction.unproven},
          {"bug", text_or_null(reduction.bug)},
          {"signature", text_or_null(reduction.signature)},
          {"passes", reduction.passes},
          {"script", text_or_null(reduction.script_file)},
          {"reason", text_or_null(reduction.reason)}};
}

}  // namespace crashrate
