#pragma once

#include <span>
#include <string_view>

#include "gpuprobe/report/finding.hpp"

namespace gpuprobe::diagnose {

using namespace report;

/// What `gpuprobe explain` and docs/findings.md say about one code.
struct FindingInfo {
  std::string_view code;
  /// The usual one; `meaning` says when it differs.
  Severity severity;
  std::string_view title;
  std::string_view meaning;
  std::string_view remedy;
};

std::span<const FindingInfo> catalogue();
/// Throws Error, with suggestions, for a code that is not in the catalogue.
const FindingInfo& finding_info(std::string_view code);

/// A finding with the catalogue's severity and remedy.
Finding make_finding(std::string_view code, std::string subject, std::string summary, Strings evidence = {});

}  // namespace gpuprobe::diagnose
