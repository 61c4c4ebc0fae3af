#pragma once

#include <string>
#include <string_view>

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::report {

/// What must not appear in a public report.
struct Identity {
  /// The current user first.
  Strings users;
  Strings homes;
  std::string host;
};

/// Masks personal data and secrets, and drops the variables that are not on the allow-list.
void redact(Report& report, const Identity& identity);
/// Makes all text valid UTF-8, so that a saved report reads back unchanged.
void normalize_text(Report& report);

std::string mask_text(std::string_view text, const Identity& identity);
/// Undoes the masking of a path, for the same user on the same machine.
std::string unmask_path(std::string_view path, const Identity& identity);

}  // namespace gpuprobe::report
