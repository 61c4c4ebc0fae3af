// The findings about files and their device code.
#include "gpuprobe/diagnose/catalogue_topics.hpp"

namespace gpuprobe::diagnose {

std::vector<FindingInfo> file_catalogue() {
  using enum Severity;
  return {
      {"ptx-jit", error, "The driver must compile PTX",
       "A file has no native code for this GPU, so the driver compiles its PTX whenever the JIT cache lacks "
       "the result. It is an error from 1 s. It is a warning below that, for code that is loaded only on "
       "demand, and for objects, static archives and loose PTX that were not named themselves.",
       "Use a build with native code for this GPU. Until then, `gpuprobe warm` pays the cost once."},
      {"no-kernel-image", error, "No device code loads on this GPU",
       "The file has neither a cubin nor PTX that fits, so its kernels fail with error 209. It is a warning "
       "for objects, static archives and loose cubins that were not named themselves, and info for a cubin "
       "beside one that fits.",
       "Use a build that targets this GPU."},
      {"ptx-too-new", error, "The PTX is newer than the driver",
       "The driver does not know the PTX's ISA version and fails with error 222; it does not try older PTX "
       "in the same module. It is a warning if other modules of the file load.",
       "Upgrade the driver, or use a build with native code for this GPU."},
      {"partial-image", info, "Some modules have no code for this GPU",
       "Libraries often hold modules that are meant for other GPUs and are never called on this one.",
       "Nothing, unless the program fails with error 209."},
      {"driver-too-old", warning, "The file was built for a newer driver",
       "Its toolkit belongs to a later major release than the driver supports, so its runtime is likely to "
       "fail with error 35.",
       "Upgrade the driver, or install NVIDIA's forward-compatibility package."},
      {"unreadable-input", error, "Some input could not be read",
       "A file, layer or stream is truncated, corrupt, forbidden or past a limit. What it holds is unknown, "
       "so the exit status is 2 whatever the gate says.",
       "Fetch or build it again, or leave it out with --exclude."},

  };
}

}  // namespace gpuprobe::diagnose
