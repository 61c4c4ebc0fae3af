#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace gpuprobe::inline util {

/// Bad usage or unreadable input. The message is for the user: operation, object, cause and remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

inline std::string errno_text(int number = errno) { return std::generic_category().message(number); }

}  // namespace gpuprobe::inline util
