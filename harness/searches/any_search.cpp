#include "searches/any_search.h"

namespace crashrate {
namespace {

template <typename... Kinds>
bool load_one_of(std::variant<Kinds...>& search, const StoredSearch& stored) {
  const auto loads = [&](auto& kind) {
    kind.load(stored);
    return kind.owns_plan();
  };
  return ((stored.kind == Kinds::command && loads(search.template emplace<Kinds>())) || ...);
}

}  // namespace

AnySearch::AnySearch(const Run& run) {
  try {
    if (load_one_of(*search_, run.search)) return;
  } catch (const std::exception& error) {
    throw Error("the run {} is damaged in its store: {}", run.id, one_line(error.what(), 200));
  }
  throw Error("the run {} was made by `{}`, which this release does not have; upgrade crashrate", run.id,
              one_line(run.search.kind, 40));
}

}  // namespace crashrate
