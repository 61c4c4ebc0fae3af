#include "gpuprobe/record/perf_sampler.hpp"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>

#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

constexpr std::uint64_t sample_period_ns = 8'000'000;
/// Two samples fit into the ring, which counts as locked memory.
constexpr std::uint32_t sampled_stack_bytes = 30 * KiB;

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }
std::size_t ring_bytes() { return std::max<std::size_t>(64 * KiB, page_bytes()); }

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
  settings.size = sizeof settings;
  settings.type = PERF_TYPE_SOFTWARE;
  settings.config = PERF_COUNT_SW_TASK_CLOCK;
  settings.sample_period = sample_period_ns;
  settings.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  settings.sample_regs_user = register_mask;
  settings.sample_stack_user = sampled_stack_bytes;
  settings.exclude_kernel = !in_kernel_too;
  settings.exclude_hv = 1;
  constexpr int any_cpu = -1;
  constexpr int no_group = -1;
  constexpr unsigned long close_on_exec = 8;
  return Fd(
      static_cast<int>(::syscall(SYS_perf_event_open, &settings, tid, any_cpu, no_group, close_on_exec)));
}

}  // namespace

PerfSampler::PerfSampler(int tid) {
  // Only some users may sample a thread while it is in the kernel.
  Fd event = open_cpu_clock(tid, true);
  if (!event) {
    event = open_cpu_clock(tid, false);
  }
  // The mapping keeps the event alive, so no descriptor is held for it.
  void* ring =
      event ? ::mmap(nullptr, page_bytes() + ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0)
            : MAP_FAILED;
  if (ring == MAP_FAILED) {
    refusal_ = errno;
  } else {
    ring_ = static_cast<char*>(ring);
  }
}

PerfSampler::~PerfSampler() {
  if (ring_ != nullptr) {
    ::munmap(ring_, page_bytes() + ring_bytes());
  }
}

std::string PerfSampler::copy_from_ring(std::uint64_t position, std::size_t size) const {
  const std::string_view data(ring_ + page_bytes(), ring_bytes());
  std::string bytes(data.substr(position % data.size(), size));
  return bytes.append(data.substr(0, size - bytes.size()));
}

std::optional<NativeSample> PerfSampler::take() {
  if (ring_ == nullptr) {
    return std::nullopt;
  }
  auto& control = *reinterpret_cast<perf_event_mmap_page*>(ring_);
  const std::uint64_t end = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  std::string newest;
  for (std::uint64_t at = control.data_tail; at < end;) {
    const auto header = value_at<perf_event_header>(copy_from_ring(at, sizeof(perf_event_header)), 0);
    if (header.type == PERF_RECORD_SAMPLE && header.size > sizeof(SampleHead) + sizeof end) {
      newest = copy_from_ring(at, header.size);
    }
    at += std::max<std::size_t>(header.size, sizeof header);
  }
  std::atomic_ref(control.data_tail).store(end, std::memory_order_release);
  if (newest.empty()) {
    return std::nullopt;
  }
  const SampledRegisters registers = value_at<SampleHead>(newest, 0).registers;
  const auto valid_bytes = value_at<std::uint64_t>(newest, newest.size() - sizeof end);
  return NativeSample{
      .registers = {.pc = registers.pc, .sp = registers.sp, .fp = registers.fp, .lr = registers.lr},
      .stack = newest.substr(sizeof(SampleHead), valid_bytes)};
}

}  // namespace gpuprobe::record
