#include "searches/bisect_environments/minimize.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace crashrate {
namespace {

Selection without(Selection selection, std::size_t first, std::size_t end) {
  selection.erase(selection.begin() + first, selection.begin() + end);
  return selection;
}

}  // namespace

Words items_at(const Words& items, const Selection& selection) {
  Words chosen;
  for (const int index : selection) chosen.push_back(items.at(index));
  return chosen;
}

Minimum minimize(int size, const Experiment& experiment) {
  std::map<Selection, Shows> tried;
  const auto shows = [&](const Selection& selection) {
    const auto known = tried.find(selection);
    return known != tried.end() ? known->second : tried[selection] = experiment(selection);
  };
  Selection kept(size);
  std::iota(kept.begin(), kept.end(), 0);

  // A fault needs to be seen only once and a clean result takes many passes, so small chunks, most of which
  // can be dropped, are cheaper than halves.
  for (std::size_t chunk = std::max<std::size_t>(1, kept.size() / 8);;
       chunk = std::max<std::size_t>(1, chunk / 2)) {
    const std::size_t before = kept.size();
    for (std::size_t end = kept.size(); end > 0; end -= std::min(end, chunk)) {
      const Selection smaller = without(kept, end - std::min(end, chunk), end);
      if (shows(smaller) == Shows::fault) kept = smaller;
    }
    if (chunk == 1 && kept.size() == before) break;
  }

  Minimum minimum{kept};
  for (std::size_t index = 0; index < kept.size(); ++index) {
    if (shows(without(kept, index, index + 1)) == Shows::nothing) minimum.unproven.push_back(kept[index]);
  }
  return minimum;
}

}  // namespace crashrate
