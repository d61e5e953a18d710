#include "searches/bisect_environments/minimize.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <set>

namespace crashrate {
namespace {

RC_GTEST_PROP(Minimize, FindsTheItemsThatAreNeededAndAsksNothingTwice, ()) {
  const int size = *rc::gen::inRange(1, 60);
  const auto drawn = *rc::gen::container<Selection>(*rc::gen::inRange(0, 4), rc::gen::inRange(0, size));
  const std::set needed(drawn.begin(), drawn.end());
  std::set<Selection> asked;
  const Minimum minimum = minimize(size, [&](const Selection& selection) {
    RC_ASSERT(asked.insert(selection).second);
    return std::ranges::includes(selection, needed) ? Shows::fault : Shows::no_fault;
  });
  RC_ASSERT(std::ranges::equal(minimum.kept, needed));
}

}  // namespace
}  // namespace crashrate
