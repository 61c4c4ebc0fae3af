#include "gpuprobe/tracer/sampler.hpp"

#include <ucontext.h>

#include <csignal>
#include <ctime>

#include "gpuprobe/tracer/recorder.hpp"

#if defined(__x86_64__)
// Unwinders know a signal frame by exactly these instructions.
asm(".text\nnop\n.hidden gpuprobe_signal_return\n.globl "
    "gpuprobe_signal_return\ngpuprobe_signal_return:\nmovq $15, %rax\nsyscall\n");
extern "C" __attribute__((visibility("hidden"))) void gpuprobe_signal_return();
#endif

namespace gpuprobe::tracer {
namespace {

// SIGURG is ignored by default, so one that arrives after an exec or a reset of handlers does no harm. A
// timer on a thread's own CPU clock fires only while that thread runs, so it interrupts no sleep.
constexpr int sample_signal = SIGURG;
constexpr Word first_period = 10'000'000;
/// The period doubles after this many samples, so that a long start-up still fits in the log.
constexpr Word samples_per_doubling = 2048;
constexpr std::uint32_t sampled_stack = 4096;
/// A timer outlives its thread, and counts towards the user's limit of pending signals.
constexpr int most_timers = 256;

std::atomic<int> timers_made = 0;

void set_period(int timer, Word period) {
  const timespec step{static_cast<time_t>(period / 1'000'000'000), static_cast<long>(period % 1'000'000'000)};
  const itimerspec setting{step, step};
  system_call(SYS_timer_settime, timer, 0, &setting, 0);
}

Registers registers_of(const ucontext_t& context) {
#if defined(__x86_64__)
  const auto& all = context.uc_mcontext.gregs;
  return {to_word(all[REG_RIP]), to_word(all[REG_RSP]), to_word(all[REG_RBP]), 0};
#else
  return {context.uc_mcontext.pc, context.uc_mcontext.sp, context.uc_mcontext.regs[29],
          context.uc_mcontext.regs[30]};
#endif
}

void take_sample(int /*signal*/, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &timers_made) {
    return;
  }
  const Blob room = shared_log().kernel_finished ? Blob{} : reserve_stack(sampled_stack);
  Record* record = room.size != 0 ? new_record() : nullptr;
  if (record == nullptr) {
    system_call(SYS_timer_delete, info->si_timerid);
    return;
  }
  itimerspec setting{};
  system_call(SYS_timer_gettime, info->si_timerid, &setting);
  const Word period =
      to_word(setting.it_interval.tv_sec) * 1'000'000'000 + to_word(setting.it_interval.tv_nsec);
  record->values[0] = period * to_word(1 + info->si_overrun);
  record->registers = registers_of(*static_cast<const ucontext_t*>(context));
  record->stack = copy_stack(room, record->registers.sp);
  publish(*record, Note::sample);
  if (const Word wanted = first_period << (room.offset / sampled_stack / samples_per_doubling);
      wanted != period) {
    set_period(info->si_timerid, wanted);
  }
}

struct ThreadStart {
  Word routine;
  Word argument;
};
std::array<ThreadStart, most_timers> thread_starts;
std::atomic<std::size_t> threads_started = 0;

void* start_sampled_thread(void* slot) {
  const ThreadStart start = *static_cast<ThreadStart*>(slot);
  sample_this_thread();
  return from_word<void*(void*)>(start.routine)(
      from_word<void>(start.argument));  // a tail call, so no frame of ours stays
}

}  // namespace

void install_sampler() {
  struct KernelAction {
    void (*handler)(int, siginfo_t*, void*);
    Word flags;
    void (*restorer)();
    Word mask;
  };
  KernelAction action{take_sample, SA_SIGINFO | SA_RESTART | SA_ONSTACK, nullptr, 0};
#if defined(__x86_64__)
  constexpr Word has_restorer = 0x04000000;
  action.flags |= has_restorer;
  action.restorer = gpuprobe_signal_return;
#endif
  if (shared_log().sampling) {
    system_call(SYS_rt_sigaction, sample_signal, &action, 0, sizeof action.mask);
  }
}

__attribute__((noinline)) void sample_this_thread() {
  if (!shared_log().sampling || shared_log().kernel_finished || timers_made++ >= most_timers) {
    return;
  }
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = sample_signal;
  event.sigev_value.sival_ptr = &timers_made;
  event._sigev_un._tid = static_cast<pid_t>(system_call(SYS_gettid));
  if (int timer = 0; system_call(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0) {
    set_period(timer, first_period);
  }
}

void sample_new_thread(Word& routine, Word& argument) {
  if (const std::size_t slot = threads_started++; slot < thread_starts.size() && shared_log().sampling) {
    thread_starts[slot] = {routine, argument};
    routine = to_word(&start_sampled_thread);
    argument = to_word(&thread_starts[slot]);
  }
}

}  // namespace gpuprobe::tracer
