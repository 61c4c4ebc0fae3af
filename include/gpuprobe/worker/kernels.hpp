#pragma once

#include <string>

#include "gpuprobe/worker/driver_api.hpp"

// gpuprobe's own kernels. They are PTX text, so they run on GPUs that are newer than gpuprobe.
namespace gpuprobe::worker {

/// kernel(u32* out, u32 value) stores 3 * value + 1.
std::string probe_ptx(cuda::Arch arch);
/// kernel(to, from, u64 bytes) copies with any grid; both addresses are multiples of 16.
std::string copy_ptx(cuda::Arch arch);
/// kernel(u64 nanoseconds) returns after that long.
std::string spin_ptx(cuda::Arch arch);

/// The cubin that the driver's linker makes of `ptx`.
std::string link_ptx(const DriverApi& cuda, std::string ptx);

/// The one function of a module, named "kernel".
class Kernel {
 public:
  /// `image` is PTX or a cubin.
  Kernel(const DriverApi& cuda, const std::string& image) : cuda_(cuda), module_(cuda.unload_module) {
    cuda.load_module(module_.out(), image.c_str());
    cuda.function(&function_, module_.get(), "kernel");
  }

  template <class... Args>
  void launch(unsigned blocks, unsigned threads, CUstream stream, Args... arguments) const {
    std::array<void*, sizeof...(Args)> addresses{&arguments...};
    cuda_.launch(function_, blocks, 1U, 1U, threads, 1U, 1U, 0U, stream, addresses.data(), nullptr);
  }

 private:
  const DriverApi& cuda_;
  Owned<CUmodule> module_;
  CUfunction function_ = nullptr;
};

}  // namespace gpuprobe::worker
