#include "campaign/world.h"

#include "execute/local_slots.h"
#include "execute/slurm_slots.h"

namespace crashrate {

World real_world(const Dialogue& dialogue, const std::shared_ptr<Cluster>& cluster) {
  const auto preparer = std::make_shared<Preparer>(dialogue, [cluster](const Variables& variables) {
    return cluster ? cluster->machine() : survey_machine(variables);
  });
  const auto prepare = [preparer, cluster](const Case& spec) {
    Prepared prepared = preparer->prepare(spec);
    prepared.conditions.slurm = cluster != nullptr;
    return prepared;
  };
  const auto executor = [cluster](int jobs) -> std::unique_ptr<Executor> {
    if (cluster) return std::make_unique<SlurmSlots>(*cluster, jobs);
    return std::make_unique<LocalSlots>(jobs);
  };
  return {prepare, executor, dialogue.notify, std::bind_front(&Preparer::compile_ahead, preparer)};
}

}  // namespace crashrate
