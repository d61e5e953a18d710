#include "report/phrases.h"

namespace crashrate {

Strings refusal_phrases(const std::vector<Refusal>& refusals) {
  const auto targets = [&](Refusal::Kind kind) {
    Strings all;
    for (const auto& refusal : refusals) {
      if (refusal.kind == kind) all.push_back(one_line(refusal.target, 300));
    }
    return first_few(all, 5);
  };
  Strings sentences;
  if (const std::string paths = targets(Refusal::Kind::write); !paths.empty())
    add_to(
        sentences,
        "The fence refused it the use of {}; --allow-write PATH lets trials really change a file or folder",
        paths);
  if (const std::string addresses = targets(Refusal::Kind::connection); !addresses.empty())
    add_to(sentences, "The fence refused it a connection to {}; --allow-network allows that", addresses);
  if (const std::string processes = targets(Refusal::Kind::signal); !processes.empty())
    add_to(sentences, "The fence refused it a signal to {}; only --no-fence allows that", processes);
  return sentences;
}

Strings refusal_sentences(const std::vector<Refusal>& refusals) {
  Strings sentences = refusal_phrases(refusals);
  for (auto& sentence : sentences) sentence += '.';
  return sentences;
}

}  // namespace crashrate
