// What kept a command from using the GPU, as `run` saw it.
#pragma once

#include "gpuprobe/report/libraries.hpp"

namespace gpuprobe::report {

struct FailedCompiler {
  std::string path;
  Extensible<cuda::CompilerKind> kind;
  std::optional<cuda::Version> release;
  std::optional<std::string> package;
  int status = 0;
  std::uint64_t failures = 0;
  bool recovered = false;

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "The program or library.");
    visit("kind", self.kind, "ptxas, nvrtc, nvjitlink or nvcc.");
    visit("release", self.release, "Its CUDA release.");
    visit("package", self.package, "The name and version of the package that owns it.");
    visit("status", self.status, "Its last exit status or error number.");
    visit("failures", self.failures, "How often it failed.");
    visit("recovered", self.recovered, "Whether a compiler of its kind succeeded afterwards.");
  }
};

/// A CUDA runtime that asked for the driver's version, and is too new for it.
struct RefusingRuntime {
  std::string path;
  int cuda_major = 0;
  cuda::Version driver_release;

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "The file that is or holds the runtime.");
    visit("cuda_major", self.cuda_major, "Its major CUDA release.");
    visit("driver_release", self.driver_release, "The latest CUDA release that the driver supports.");
  }
};

struct Obstacles {
  bool driver_missing = false;
  std::vector<RefusingRuntime> refusing_runtimes;
  std::vector<MissingLibrary> missing_libraries;
  std::vector<ShadowedLibrary> shadowed_libraries;
  std::vector<FailedCompiler> failed_compilers;

  static void fields(auto& self, auto&& visit) {
    visit("driver_missing", self.driver_missing, "Whether libcuda.so.1 was looked for and never loaded.");
    visit("refusing_runtimes", self.refusing_runtimes, "Runtimes that are too new for the driver.");
    visit("missing_libraries", self.missing_libraries,
          "CUDA libraries that were looked for and never found.");
    visit("shadowed_libraries", self.shadowed_libraries,
          "Those that were loaded in place of a wheel's copy.");
    visit("failed_compilers", self.failed_compilers, "CUDA compilers that failed.");
  }
};

}  // namespace gpuprobe::report
