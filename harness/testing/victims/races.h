#pragma once

namespace victim {

void wait_until_other_threads_sleep();

/// A model of a real race: a detached thread uses a static, which is destroyed when main returns.
void outlive_a_static(int main_returns_after_ms);

/// The order of events that tracing can cause, forced every time: a thread faults, and the process exits 0
/// before its tracer, which must be its parent, has seen the stop.
[[noreturn]] void fault_and_lose_to_exit();

}  // namespace victim
