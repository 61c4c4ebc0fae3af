#include "gpuprobe/record/perf_sampler.hpp"

#include <asm/perf_regs.h>

#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

constexpr std::uint64_t sample_period_ns = 8'000'000;
/// Two samples fit into the ring, which counts as locked memory.
constexpr std::uint32_t sampled_stack_bytes = 30 * KiB;

// The kernel writes the registers in the order of their numbers.
#if defined(__x86_64__)
constexpr std::uint64_t register_mask = 1U << PERF_REG_X86_BP | 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP;

struct SampledRegisters {
  std::uint64_t fp, sp, pc;
  static constexpr std::uint64_t lr = 0;
};
#else
constexpr std::uint64_t register_mask = 1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_LR |
                                        1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC;

struct SampledRegisters {
  std::uint64_t fp, lr, sp, pc;
};
#endif

/// A sample goes on with the stack, and ends with how much of that is valid.
struct SampleHead {
  perf_event_header header;
  std::uint64_t abi;
  SampledRegisters registers;
  std::uint64_t stack_size;
};

Fd open_cpu_clock(int tid, bool in_kernel_too) {
  perf_event_attr settings{};
  settings.type = PERF_TYPE_SOFTWARE;
  settings.config = PERF_COUNT_SW_TASK_CLOCK;
  settings.sample_period = sample_period_ns;
  settings.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  settings.sample_regs_user = register_mask;
  settings.sample_stack_user = sampled_stack_bytes;
  settings.exclude_kernel = !in_kernel_too;
  return open_perf_event(settings, tid);
}

/// Only some users may sample a thread while it is in the kernel.
Fd open_cpu_clock(int tid) {
  Fd event = open_cpu_clock(tid, true);
  return event ? std::move(event) : open_cpu_clock(tid, false);
}

}  // namespace

void wake_perf_events() {
  constexpr int this_thread = 0;
  open_cpu_clock(this_thread);
}

PerfSampler::PerfSampler(int tid) : ring_(open_cpu_clock(tid), 64 * KiB) {}

std::optional<NativeSample> PerfSampler::take() {
  std::string newest;
  for (std::string& sample : ring_.take()) {
    if (sample.size() > sizeof(SampleHead) + sizeof(std::uint64_t)) {
      newest = std::move(sample);
    }
  }
  if (newest.empty()) {
    return std::nullopt;
  }
  const SampledRegisters registers = value_at<SampleHead>(newest, 0).registers;
  const auto valid_bytes = value_at<std::uint64_t>(newest, newest.size() - sizeof(std::uint64_t));
  return NativeSample{
      .registers = {.pc = registers.pc, .sp = registers.sp, .fp = registers.fp, .lr = registers.lr},
      .stack = newest.substr(sizeof(SampleHead), valid_bytes)};
}

}  // namespace gpuprobe::record
