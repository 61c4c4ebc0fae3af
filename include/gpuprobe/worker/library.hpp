#pragma once

#include <string>

namespace gpuprobe::worker {

/// A shared library that stays loaded: NVIDIA's libraries run threads, so they must outlive the process's
/// work.
class Library {
 public:
  explicit Library(const std::string& name);

  explicit operator bool() const { return handle_ != nullptr; }
  /// The loader's message, if it did not load.
  [[nodiscard]] const std::string& error() const { return error_; }
  /// The file, with links resolved.
  [[nodiscard]] std::string path() const;

  /// Null if the library lacks it.
  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  void* handle_;
  std::string error_;
};

}  // namespace gpuprobe::worker
