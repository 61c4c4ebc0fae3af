#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/cuda/errors.hpp"
#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report {

using Samples = std::vector<Millis>;

struct PhaseTimes {
  PhaseName name;
  std::optional<Millis> first;
  Samples later;
  std::optional<Millis> median;
  std::optional<std::string> skipped;

  static void fields(auto& self, auto&& visit) {
    visit("name", self.name, "Stable name; `gpuprobe explain phases` lists them.");
    visit("first_ms", self.first, "The very first run.");
    visit("samples_ms", self.later, "Each later run.");
    visit("median_ms", self.median, "Median of the later runs; the first run if there are none.");
    visit("skipped", self.skipped, "Why it was not measured.");
  }
};

/// Many timings of one operation in one process.
struct Distribution {
  Millis median{};
  Millis p99{};
  Samples samples;

  static void fields(auto& self, auto&& visit) {
    visit("median_ms", self.median, "Median.");
    visit("p99_ms", self.p99, "99th percentile by nearest rank; the maximum below 100 samples.");
    visit("samples_ms", self.samples, "Every sample.");
  }
};

enum class AllocationKind { device, device_held, pool, pinned };
constexpr auto names_of(AllocationKind /*tag*/) {
  return std::array{"device", "device_held", "pool", "pinned"};
}

struct Allocation {
  Extensible<AllocationKind> kind;
  std::uint64_t size_bytes = 0;
  Distribution allocate;
  Distribution free;

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind, "device, device_held (another block stays allocated), pool or pinned.");
    visit("size_bytes", self.size_bytes, "Size of each block.");
    visit("allocate", self.allocate, "Time to allocate.");
    visit("free", self.free, "Time to free.");
  }
};

struct Gpu {
  int index = 0;
  std::string name;
  std::string uuid;
  std::string pci_bus_id;
  std::optional<cuda::Arch> arch;
  std::optional<std::uint64_t> memory_bytes;
  bool mig = false;
  std::string summary;
  std::optional<std::uint64_t> context_memory_bytes;
  std::optional<Basis> context_memory_basis;
  std::vector<PhaseTimes> phases;
  std::vector<Allocation> allocations;

  static void fields(auto& self, auto&& visit) {
    visit("index", self.index,
          "CUDA's device number. MIG instances that CUDA does not list follow those it does.");
    visit("name", self.name, "Model.", vocabulary);
    visit("uuid", self.uuid, "UUID, or its hash.");
    visit("pci_bus_id", self.pci_bus_id, "PCI address, as in sysfs.", vocabulary);
    visit("arch", self.arch, "Compute capability.");
    visit("memory_bytes", self.memory_bytes, "Total memory.");
    visit("mig", self.mig, "Whether it is a MIG instance.");
    visit("summary", self.summary, "The verdict for this GPU.");
    visit("context_memory_bytes", self.context_memory_bytes, "GPU memory that one context takes.");
    visit("context_memory_basis", self.context_memory_basis,
          "Estimated when other processes may have moved the figure.");
    visit("phases", self.phases, "Timed steps.");
    visit("allocations", self.allocations, "Steady-state allocation.");
  }
};

struct Runtime {
  std::optional<std::string> path;
  std::optional<cuda::Version> version;

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "The libcudart that was timed; null for the one built into gpuprobe.");
    visit("version", self.version, "Its release.");
  }
};

/// A measurement that could not be made.
struct Failure {
  enum class Kind { cuda_error, load_error, crash, hang, wrong_result };
  friend constexpr auto names_of(Kind /*tag*/) {
    return std::array{"cuda_error", "load_error", "crash", "hang", "wrong_result"};
  }

  Kind kind = Kind::cuda_error;
  std::optional<int> gpu;
  PhaseName phase;
  std::optional<cuda::ErrorCode> code;
  std::string detail;
  std::optional<std::string> file;
  std::vector<PhaseTimes> earlier_phases;

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind, "What went wrong.");
    visit("gpu", self.gpu, "Index of the GPU; null before one was chosen.");
    visit("phase", self.phase, "The phase that was running.");
    visit("code", self.code, "CUDA's error number.");
    visit("detail", self.detail, "The call and its error, the signal, or the time waited.");
    visit("file", self.file, "The file whose device code was being loaded.");
    visit("earlier_phases", self.earlier_phases, "What was timed before it, if no GPU was chosen yet.");
  }
};

}  // namespace gpuprobe::report
