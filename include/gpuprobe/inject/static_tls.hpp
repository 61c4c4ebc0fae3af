#pragma once

#include <link.h>

#include <cstddef>

// With an auditor, the loader lays out thread-local storage before it has seen the program's libraries. Those
// that need theirs at a fixed place, such as jemalloc, must then fit into a small reserve, or the program
// does not start.
namespace gpuprobe::inject {

/// The size of that reserve, from glibc 2.32 on.
inline constexpr const char* tls_tunable = "glibc.rtld.optional_static_tls=";
/// What a command starts with. It comes out of each thread's stack, so it is kept small.
inline constexpr unsigned usual_tls_reserve = 4096;

/// Adds up what the program and the libraries that it starts with need of the reserve.
class TlsDemand {
 public:
  /// The program comes first.
  void add(const link_map& object);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// Unknown, and so false, until the C library has been added.
  [[nodiscard]] bool exceeds(std::size_t tuned_reserve) const;
  [[nodiscard]] bool reserve_is_tunable() const { return tunable_; }

 private:
  const link_map* program_ = nullptr;
  std::size_t bytes_ = 0;
  bool seen_libc_ = false;
  bool tunable_ = false;
};

}  // namespace gpuprobe::inject
