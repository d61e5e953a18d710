#include "logs/passages.h"

#include <memory>

namespace crashrate::logs {
namespace {

constexpr std::size_t widest_line = 2000;
constexpr std::size_t bytes_before = 500;
constexpr std::size_t longest_passage = 128 << 10;
/// Room for a traceback from each of some thousands of ranks. An event takes about twice as much again.
constexpr std::size_t most_kept_bytes = 16 << 20;
constexpr std::size_t most_open_bytes = 8 << 20;

struct Forms {
  std::vector<Form> all;
  WordFinder finder;
};

const Forms& forms() {
  static const auto known = [] {
    auto made = std::make_unique<Forms>();
    for (const auto& some : {python_forms(), crash_forms(), launcher_forms(), nccl_forms()})
      made->all.insert(made->all.end(), some.begin(), some.end());
    for (std::size_t id = 0; id < made->all.size(); ++id) {
      for (const auto& word : made->all[id].words) made->finder.add(word, id);
    }
    return made;
  }();
  return *known;
}

std::uint64_t key_of(const Speaker& speaker) {
  return (speaker.channel * 1'000'003) + static_cast<std::uint64_t>(speaker.number);
}

Speaker without_rank(Speaker speaker) {
  speaker.number = speaker.origin.local_rank.value_or(-1);
  return speaker;
}

std::size_t size_of(const Passage& passage) {
  return sizeof(LogEvent) + passage.text.size() + passage.before.size();
}

/// It cuts no word in two, since the mask would not know a secret by its first half.
void append_line(std::string& text, std::string_view line) {
  if (line.size() > widest_line) line = line.substr(0, std::min(line.rfind(' ', widest_line), widest_line));
  text.append(line).push_back('\n');
}

void extend(Passage& passage, std::string_view line) {
  std::string& text = passage.text;
  if (text.size() > longest_passage) {
    if (!passage.form->keeps_its_end) return;
    const std::size_t start = text.find('\n', text.find('\n') + 1);
    text.erase(start, text.find('\n', text.size() / 2) - start);
  }
  append_line(text, line);
}

/// That of the line that says most: an exception's, or else the first.
std::uint64_t shape_of(const Passage& passage) {
  constexpr std::size_t compared = 64;
  auto shape = reinterpret_cast<std::uintptr_t>(passage.form);
  for (const char byte :
       std::string_view(passage.text).substr(std::min(passage.gist, passage.text.size()), compared)) {
    if (byte == '\n') break;
    if (byte < '0' || byte > '9') shape = (shape * 33) + static_cast<unsigned char>(byte);
  }
  return shape;
}

/// Such lines follow a fatal error too, so they do not show that a job has gone on.
bool is_farewell(const Line& line) {
  return !line.is_from_kernel &&
         (line.level == Level::error || contains(line.text.substr(0, 40), "ERROR") ||
          line.text.starts_with("wandb:") || line.text.starts_with("Set the environment variable HYDRA"));
}

}  // namespace

void PassageGatherer::read(const fs::path& file) {
  LineReader reader(file);
  log_.files.push_back({.name = file});
  Speaker outer;
  while (const auto text = reader.next()) {
    // A launcher labels a line once, however often it is redrawn.
    if (!reader.is_redrawn()) outer = {};
    if (text->empty()) continue;
    const Line line = without_prefixes(*text, outer);
    if (line.speaker.number < 0) outer = line.speaker;
    log_.is_folded = log_.is_folded || line.is_folded;
    if (line.text.find_first_not_of(' ') != std::string_view::npos) add(line, reader);
  }
  close_all();
  log_.files.back().bytes = reader.bytes_read();
  log_.files.back().tail = reader.before(LineReader::most_before);
  // Only so much is needed of each of many files.
  if (constexpr std::size_t most_tails = 256; log_.files.size() > most_tails)
    log_.files.back().tail = reader.before(bytes_before);
}

void PassageGatherer::add(const Line& line, const LineReader& reader) {
  ++order_;
  if (open_bytes_ > most_open_bytes) {
    open_bytes_ = 0;
    for (const auto& [speaker, passage] : open_) open_bytes_ += size_of(passage);
    if (open_bytes_ > most_open_bytes / 2) close_all();
  }
  const std::uint64_t speaker = key_of(line.speaker);
  const auto found = open_.find(speaker);
  Passage* open = found == open_.end() ? nullptr : &found->second;
  std::string_view text = line.text;
  if (open != nullptr && !open->margin.empty() && starts_like(text, open->margin))
    text.remove_prefix(open->margin.size());
  const Fit fit = open == nullptr || text.empty() ? Fit::stray : open->form->fit(*open, text);
  open_bytes_ += open == nullptr ? 0 : std::min(text.size(), widest_line);
  if (fit == Fit::own || fit == Fit::taken) {
    open->strays = 0;
    if (fit == Fit::own) extend(*open, text);
    return;
  }
  if (open != nullptr && (fit == Fit::end || ++open->strays > open->form->most_strays)) {
    close(speaker);
    open = nullptr;
  }
  if (start_passages(line, reader, open != nullptr)) return;
  if (open != nullptr && fit == Fit::sequel && open_.contains(speaker)) extend(*open, text);
  LogFile& file = log_.files.back();
  if (!is_farewell(line)) ++file.progress;
  file.kernel_lines += line.is_from_kernel ? 1 : 0;
}

bool PassageGatherer::start_passages(const Line& line, const LineReader& reader, bool is_within_report) {
  forms().finder.find(line.text, hits_);
  bool has_opened = false;
  for (const auto& [id, at] : hits_) {
    const Form& form = forms().all[id];
    std::size_t start = form.starts_at_word ? at : 0;
    if (at - start > widest_line / 2) start = std::min(line.text.find(' ', at - (widest_line / 2)), at);
    const std::string_view text = line.text.substr(start, widest_line + 1);
    if ((form.is_fragment && is_within_report) || (form.start && !form.start->found_in(text))) continue;
    Passage passage{&form,  line.speaker.origin,        log_.files.size() - 1,
                    order_, log_.files.back().progress, std::string(reader.before(bytes_before))};
    append_line(passage.text, text);
    if (start < widest_line) passage.margin = line.text.substr(0, start);
    passage.level = line.level;
    passage.has_torch_prefix = line.speaker.number >= 0 && line.speaker.origin.rank;
    if (form.fit == nullptr) {
      keep(std::move(passage));
    } else if (!std::exchange(has_opened, true)) {
      const std::uint64_t speaker = key_of(form.drops_rank ? without_rank(line.speaker) : line.speaker);
      close(speaker);
      open_bytes_ += size_of(passage);
      open_.emplace(speaker, std::move(passage));
    }
  }
  return has_opened;
}

void PassageGatherer::close(std::uint64_t speaker) {
  if (auto node = open_.extract(speaker)) keep(std::move(node.mapped()));
}

void PassageGatherer::close_all() {
  for (auto& [speaker, passage] : std::exchange(open_, {})) keep(std::move(passage));
  open_bytes_ = 0;
}

void PassageGatherer::keep(Passage passage) {
  kept_bytes_ += size_of(passage);
  const std::uint64_t shape = shape_of(passage);
  kept_.push_back({std::move(passage), shape});
  if (kept_bytes_ > most_kept_bytes) make_room();
}

/// A flood of one report must not push out another. So it is the middle of the commonest shapes that goes,
/// and only then the middle of all.
void PassageGatherer::make_room() {
  log_.is_partial = true;
  struct Count {
    std::size_t all = 0;
    std::size_t seen = 0;
  };
  std::unordered_map<std::uint64_t, Count> counts;
  for (const auto& one : kept_) ++counts[one.shape].all;
  // For each passage, how far it is from the first or the last of its shape, and then of all.
  std::vector<std::pair<std::size_t, std::size_t>> depths;
  for (const auto& one : kept_) {
    auto& [all, seen] = counts[one.shape];
    const std::size_t index = depths.size();
    depths.emplace_back(
        (std::min(seen, all - 1 - seen) * kept_.size()) + std::min(index, kept_.size() - 1 - index), index);
    ++seen;
  }
  std::ranges::stable_sort(depths);
  kept_bytes_ = 0;
  for (const auto& [depth, index] : depths) {
    Passage& passage = kept_[index].passage;
    if (kept_bytes_ < most_kept_bytes / 4) {
      kept_bytes_ += size_of(passage);
    } else {
      passage.form = nullptr;
    }
  }
  std::erase_if(kept_, [](const Kept& one) { return one.passage.form == nullptr; });
}

std::vector<Passage> PassageGatherer::finish() && {
  std::vector<Passage> passages;
  for (auto& one : std::exchange(kept_, {})) passages.push_back(std::move(one.passage));
  std::ranges::stable_sort(passages, {}, &Passage::order);
  return passages;
}

}  // namespace crashrate::logs
