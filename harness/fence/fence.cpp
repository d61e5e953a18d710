#include "fence/fence.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/pattern.h"
#include "fence/overlays.h"
#include "fence/scratch_copy.h"
#include "os/landlock.h"
#include "os/proc.h"
#include "os/tree.h"

namespace crashrate {
namespace {

/// It has this number on every processor.
constexpr int pidfd_send_signal = 424;

/// tgkill is left out: `abort` uses it, and while a thread waited there, another one's exit could hide the
/// crash. Programs aim it only at their own threads.
constexpr std::array calls_that_signal{SYS_kill, SYS_rt_sigqueueinfo, pidfd_send_signal};

std::string filter_for(FenceKind kind) {
  auto rules = rules_for({FileAction::open, FileAction::change, FileAction::create, FileAction::remove,
                          FileAction::rename, FileAction::link});
  const auto add = [&](const std::vector<os::CallRule>& more) {
    rules.insert(rules.end(), more.begin(), more.end());
  };
  if (kind == FenceKind::landlock) add(rules_for({FileAction::look, FileAction::enter}));
  add(rules_against_other_file_calls());
  add(SocketGuard::rules());
  for (const int number : calls_that_signal) rules.push_back({number});
  return os::compile_filter(rules, true);
}

std::string obstacle_to(FenceKind kind) {
  if (!os::can_intercept_calls())
    return "seccomp's notifications do not work here (they need Linux 5.5, and no other user of them above)";
  if (kind == FenceKind::landlock)
    return os::has_landlock() ? "" : "this kernel has no Landlock, or has it turned off";
  try {
    const os::TemporaryFolder tmp;
    const Fence trial({.kind = kind, .project = {fs::current_path()}}, tmp.path());
    return "";
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

/// The processes that `kill` would reach, as far as they are not the trial's.
bool reaches_stranger(pid_t target) {
  if (target == -1) return true;
  if (target == 0 || (kill(target, 0) != 0 && errno == ESRCH)) return false;
  if (target > 0) return !os::is_descendant(target);
  // The trial has sessions of its own, and a group lies within one session.
  return std::ranges::none_of(os::descendants(), [&](pid_t pid) { return getpgid(pid) == -target; });
}

}  // namespace

FenceKind choose_fence(std::optional<FenceKind> wanted) {
  static std::map<FenceKind, std::string> obstacles;
  Strings reasons;
  for (const FenceKind kind : {FenceKind::namespaces, FenceKind::landlock}) {
    if (wanted.value_or(kind) != kind) continue;
    if (!obstacles.contains(kind)) obstacles[kind] = obstacle_to(kind);
    if (obstacles[kind].empty()) return kind;
    if (!contains(reasons, obstacles[kind])) reasons.push_back(obstacles[kind]);
  }
  throw Unavailable("no fence can be had here: {}", join(reasons, "; and "));
}

std::string obstacle_to_fencing(const Fencing& fence) {
  try {
    if (fence.is_wanted) choose_fence();
    return "";
  } catch (const Unavailable& obstacle) {
    return obstacle.what();
  }
}

Fence::Fence(const FencePlan& plan, const fs::path& tmp) : kind_(plan.kind) {
  const Strings writable = find_writable(plan, tmp);
  if (kind_ == FenceKind::landlock) {
    auto allowed = harmless_devices();
    allowed.insert(allowed.end(), writable.begin(), writable.end());
    allowed.insert(allowed.end(), {copies_.emplace(canonical(os::tmp_folder())).path(), "/proc"});
    confinement_.landlock = os::landlock_rules(allowed);
  }
  set_guards(plan, writable);
}

void Fence::start_over(const FencePlan& plan, const fs::path& tmp) {
  for (const auto& part : os::glob(copies_.value().path(), "{*,.[!.]*}")) os::remove_tree(part);
  refusals_.clear();
  missing_.clear();
  set_guards(plan, find_writable(plan, tmp));
}

Strings Fence::find_writable(const FencePlan& plan, const fs::path& tmp) {
  Strings writable;
  for (const auto& path : concat({plan.writable, {tmp}})) {
    std::error_code ignored;
    const fs::path real = fs::weakly_canonical(path, ignored);
    (exists(real, ignored) ? writable : missing_).push_back(real);
  }
  return writable;
}

void Fence::set_guards(const FencePlan& plan, Strings writable) {
  const NoteRefusal note_refusal = std::bind_front(&Fence::note, this);
  if (copies_) {
    const fs::path& store = copies_->path();
    auto copy = std::make_unique<ScratchCopy>(FileView(store, store.parent_path()), std::move(writable),
                                              note_refusal);
    if (!plan.shown_file.empty()) copy->show(plan.shown_file, plan.shown_place);
    files_ = std::move(copy);
  } else {
    files_ = Overlays::make(plan, std::move(writable), note_refusal, confinement_);
  }
  sockets_ = std::make_unique<SocketGuard>(*files_, plan.allows_network, note_refusal);
}

Fence::~Fence() {
  std::error_code ignored;
  for (const auto& folder : missing_) {
    if (files_->has_created(folder)) fs::create_directories(folder, ignored);
  }
}

void Fence::enclose(os::Spawn& spawn) const {
  static std::map<FenceKind, std::string> filters;
  if (!filters.contains(kind_)) filters[kind_] = filter_for(kind_);
  spawn.call_filter = filters[kind_];
  spawn.confinement = &confinement_;
  if (copies_) spawn.variables["TMPDIR"] = written_in(copies_->path().parent_path());
}

fs::path Fence::written_in(const fs::path& folder) const {
  const FileView& view = files_->view();
  return copies_ && !files_->is_writable(folder) ? view.place_of_copy(folder) : view.real_place(folder);
}

os::CallAnswer Fence::answer(const os::WaitingCall& waiting, const std::optional<FileCall>& file) {
  try {
    if (file) return files_->answer(*file);
    if (contains(calls_that_signal, waiting.call.number)) return answer_signal(waiting);
    return sockets_->answer(waiting.tid, waiting.call);
  } catch (const std::system_error& failure) {
    // As when there is no room for a copy.
    if (file && !file->paths.empty()) note({Refusal::Kind::write, file->paths.back()});
    return os::CallAnswer::fail(failure.code().value());
  }
}

os::CallAnswer Fence::answer_signal(const os::WaitingCall& waiting) {
  static const Pattern pid_of_descriptor(R"(^Pid:\s+([0-9]+))");
  auto target = static_cast<pid_t>(waiting.call.arguments[0]);
  if (waiting.call.number == pidfd_send_signal) {
    const auto info = os::try_read_file(os::proc::file(waiting.tid, "fdinfo") / std::to_string(target));
    target = static_cast<pid_t>(to_integer(pid_of_descriptor.extract(info.value_or(""))).value_or(0));
    if (target == 0) return os::CallAnswer::fail(ESRCH);
  }
  const bool only_asks = static_cast<int>(waiting.call.arguments[1]) == 0;
  if (only_asks || !reaches_stranger(target)) return os::CallAnswer::proceed();
  note({Refusal::Kind::signal, target == -1
                                   ? "every process"
                                   : fmt::format("{} (pid {})", os::proc::name(std::abs(target)), target)});
  return os::CallAnswer::fail(EPERM);
}

void Fence::note(Refusal refusal) {
  if (refusals_.size() < most_refusals && !contains(refusals_, refusal))
    refusals_.push_back(std::move(refusal));
}

std::vector<Refusal> Fence::refusals() const {
  std::vector<Refusal> all = refusals_;
  for (const auto& address : sockets_->unanswered()) all.push_back({Refusal::Kind::connection, address});
  return all;
}

}  // namespace crashrate
