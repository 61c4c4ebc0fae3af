#pragma once

#include "gpuprobe/worker/transfer.hpp"

namespace gpuprobe::worker {

/// A connection to GDRCopy's kernel module, through libgdrapi 2.
class GdrCopy {
 public:
  /// Throws Unavailable, saying whether it is the library or the module that is missing.
  GdrCopy();
  ~GdrCopy();
  GdrCopy(const GdrCopy&) = delete;
  GdrCopy& operator=(const GdrCopy&) = delete;

  /// Pins and maps GPU memory, and notes in `point` what each took. Throws Unavailable.
  [[nodiscard]] std::unique_ptr<Route> make_route(const DriverApi& cuda, report::CopyPoint& point) const;

 private:
  Library library_{"libgdrapi.so.2"};
  void* connection_ = nullptr;
};

}  // namespace gpuprobe::worker
