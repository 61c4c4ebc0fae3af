#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/cuda/file_format.hpp"
#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report {

/// What one process waits while the driver compiles a file's PTX on an empty cache.
struct JitCost {
  Basis basis = Basis::estimated;
  Millis time{};
  Millis low{};
  Millis high{};
  std::uint64_t compiled_modules = 0;
  std::uint64_t compiled_ptx_bytes = 0;
  std::optional<std::uint64_t> cache_bytes;
  std::optional<bool> already_cached;

  static void fields(auto& self, auto&& visit) {
    visit("basis", self.basis, "Measured only if every module was compiled.");
    visit("time_ms", self.time, "Sum of the modules' compile times.");
    visit("low_ms", self.low, "Lower end of the likely range.");
    visit("high_ms", self.high, "Upper end of the likely range.");
    visit("compiled_modules", self.compiled_modules, "Modules that were really compiled.");
    visit("compiled_ptx_bytes", self.compiled_ptx_bytes, "Their PTX.");
    visit("cache_bytes", self.cache_bytes,
          "Room that the result needs in the JIT cache; scaled like the time.");
    visit("already_cached", self.already_cached,
          "Whether the user's cache has an entry for all that was compiled.");
  }
};

enum class Verdict { native, jit, unsupported };
constexpr auto names_of(Verdict /*tag*/) { return std::array{"native", "jit", "unsupported"}; }

enum class Obstacle { no_image, ptx_too_new, compression_too_new, jit_disabled };
constexpr auto names_of(Obstacle /*tag*/) {
  return std::array{"no_image", "ptx_too_new", "compression_too_new", "jit_disabled"};
}

/// One file on one architecture.
struct Target {
  cuda::Arch arch;
  Verdict verdict = Verdict::native;
  std::uint64_t jit_ptx_bytes = 0;
  std::uint64_t native_modules = 0;
  std::uint64_t jit_modules = 0;
  std::uint64_t unloadable_modules = 0;
  std::optional<Obstacle> obstacle;
  std::optional<cuda::Version> ptx_isa;
  std::optional<cuda::Version> toolkit;
  bool forced = false;
  bool on_demand = false;
  std::uint64_t on_demand_ptx_bytes = 0;
  std::optional<JitCost> jit;

  static void fields(auto& self, auto&& visit) {
    visit("arch", self.arch, "The GPU's architecture.");
    visit("verdict", self.verdict, "What happens when the file is loaded there.");
    visit("jit_ptx_bytes", self.jit_ptx_bytes, "Uncompressed PTX that the driver compiles.");
    visit("native_modules", self.native_modules, "Modules with a cubin that fits, stubs included.");
    visit("jit_modules", self.jit_modules, "Modules that are compiled, stubs included.");
    visit("unloadable_modules", self.unloadable_modules, "Modules with no usable image, stubs included.");
    visit("obstacle", self.obstacle, "Why modules that hold code do not load; null if all do.");
    visit("ptx_isa", self.ptx_isa, "The newest ISA version among the PTX that the driver picks.");
    visit("toolkit", self.toolkit, "The CUDA release behind most of the code that decides the verdict.");
    visit("forced", self.forced, "Whether CUDA_FORCE_PTX_JIT changes the verdict.");
    visit("on_demand", self.on_demand, "Whether only on-demand modules decide the verdict.");
    visit("on_demand_ptx_bytes", self.on_demand_ptx_bytes,
          "PTX that is compiled only if host code asks for it.");
    visit("jit", self.jit, "The cost, for the verdict jit.");
  }
};

struct Layer {
  int number = 0;
  std::string digest;
  std::optional<std::string> created_by;

  static void fields(auto& self, auto&& visit) {
    visit("number", self.number, "Position in the image, from 1.");
    visit("digest", self.digest, "Digest, or the layer's name in the archive.", vocabulary);
    visit("created_by", self.created_by, "The build step.");
  }
};

struct File {
  std::string path;
  std::optional<std::string> id;
  Strings other_paths;
  bool named = false;
  Extensible<cuda::FileFormat> format;
  std::optional<std::string> machine;
  std::optional<Layer> layer;
  std::vector<cuda::Version> toolkits;
  std::vector<cuda::Arch> cubin_archs;
  std::vector<cuda::Arch> ptx_archs;
  std::vector<cuda::Arch> lto_archs;
  std::uint64_t modules = 0;
  std::uint64_t on_demand_modules = 0;
  std::uint64_t unknown_images = 0;
  std::uint64_t ptx_bytes = 0;
  std::vector<Target> targets;

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "Its path; outer!inner/path inside a package or image.");
    visit("id", self.id,
          "Tells it from the other files, and finds it again in another report, despite redaction.",
          vocabulary);
    visit("other_paths", self.other_paths, "Links to the same file.");
    visit("named", self.named, "Whether it was named on the command line.");
    visit("format", self.format, "executable, shared_library, object, static_archive, fatbin, cubin or ptx.");
    visit("machine", self.machine, "Host processor.", vocabulary);
    visit("layer", self.layer, "The image layer that brought it in.");
    visit("toolkits", self.toolkits, "CUDA releases that built it.");
    visit("cubin_archs", self.cubin_archs, "Architectures with native code, stubs aside.");
    visit("ptx_archs", self.ptx_archs, "Architectures with PTX, stubs aside.");
    visit("lto_archs", self.lto_archs, "Architectures with LTO IR, which the driver does not load.");
    visit("modules", self.modules, "Registered and relocatable modules, stubs included.");
    visit("on_demand_modules", self.on_demand_modules, "Modules that host code may load later.");
    visit("unknown_images", self.unknown_images, "Images of a kind that gpuprobe does not know.");
    visit("ptx_bytes", self.ptx_bytes, "All PTX in registered and relocatable modules, uncompressed.");
    visit("targets", self.targets, "One entry for each architecture that was asked about.");
  }
};

struct Unreadable {
  std::string path;
  std::string reason;

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "What could not be read.");
    visit("reason", self.reason, "Why.");
  }
};

}  // namespace gpuprobe::report
