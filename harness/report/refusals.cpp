#include "report/refusals.h"

namespace crashrate {

Words refusal_sentences(const std::vector<Refusal>& refusals) {
  const auto targets = [&](Refusal::Kind kind) {
    Words all;
    for (const auto& refusal : refusals) {
      if (refusal.kind == kind) all.push_back(one_line(refusal.target, 300));
    }
    return first_few(all, 5);
  };
  Words sentences;
  if (const std::string paths = targets(Refusal::Kind::write); !paths.empty())
    add_to(
        sentences,
        "The fence refused it the use of {}; --allow-write PATH lets trials really change a file or folder.",
        paths);
  if (const std::string addresses = targets(Refusal::Kind::connection); !addresses.empty())
    add_to(sentences, "The fence refused it a connection to {}; --allow-network allows that.", addresses);
  if (const std::string processes = targets(Refusal::Kind::signal); !processes.empty())
    add_to(sentences, "The fence refused it a signal to {}; only --no-fence allows that.", processes);
  return sentences;
}

}  // namespace crashrate
