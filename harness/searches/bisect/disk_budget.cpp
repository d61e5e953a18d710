#include "searches/bisect/disk_budget.h"

#include <numeric>

#include "environments/checkout.h"

namespace crashrate {

void DiskBudget::prepare(int arm, int spared) {
  if (campaign_.is_prepared(arm)) return;
  const Software& software = campaign_.run().arms.at(arm).spec.software;
  fs::path prefix = software.needs ? prefix_for(*software.needs) : "";
  if (software.checkout) prefix = checkout_folder(*software.checkout);
  const bool installs = !prefix.empty() && !is_complete(prefix);
  if (installs) shrink_to(bytes_ - largest_, arm, spared);
  campaign_.prepare(arm);
  if (!installs || !is_complete(prefix)) return;

  const std::int64_t size = os::size_of_tree(prefix);
  built_.push_back({arm, prefix, size});
  largest_ = std::max(largest_, size);
  if (size > bytes_) {
    discard(arm);
    throw Error("one environment takes {}, which is over --disk-budget; raise that", format_size(size));
  }
  shrink_to(bytes_, arm, spared);
}

void DiskBudget::discard(int arm) {
  const auto found = std::ranges::find(built_, arm, &Built::arm);
  if (found == built_.end()) return;
  campaign_.release(arm);
  remove_environment(found->prefix);
  built_.erase(found);
}

void DiskBudget::shrink_to(std::int64_t bytes, int arm, int spared) {
  auto used = std::transform_reduce(built_.begin(), built_.end(), std::int64_t{0}, std::plus(),
                                    std::mem_fn(&Built::bytes));
  for (const auto& oldest : std::list(built_)) {
    if (used <= bytes || oldest.arm == arm || oldest.arm == spared) continue;
    used -= oldest.bytes;
    discard(oldest.arm);
  }
}

}  // namespace crashrate
