#pragma once

#include <optional>
#include <string>

namespace gpuprobe::report {

/// A value in a report of a later format that this version does not know.
struct PassedOver {
  /// A JSON pointer to it.
  std::string where;
  std::string value;
  /// The cautious value that it was read as. If there is none, the nearest list item or optional is dropped.
  std::optional<std::string> read_as;
};

}  // namespace gpuprobe::report
