// Recognises a file again, in another report or on disk, whatever redaction did to its path.
#pragma once

#include <map>

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::report {

/// Gives each file its `id`: a hash of its true path inside its target. Files that share that path get a
/// second hash after a hyphen, of what tells their targets apart. Does nothing to a redacted report.
void identify_files(Report& report);

/// What a later report has in common with an earlier one. Each side appears at most once, and what could be
/// either known or new is left out.
struct Matching {
  /// From the later report's file to the earlier one's.
  std::map<const File*, const File*> files;
  /// Likewise for what findings are about, files included.
  std::map<std::string, std::string> subjects;
};

Matching match_reports(const Report& earlier, const Report& later);

/// Where a file of a report is on this machine, with "~" standing for any of `homes`. Throws Error if
/// redaction has hidden that.
std::string locate_file(const Report& report, const File& file, const Strings& homes);

}  // namespace gpuprobe::report
