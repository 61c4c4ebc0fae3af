// Reads saved reports, in whatever form they come back.
#pragma once

#include "gpuprobe/report/passed_over.hpp"
#include "gpuprobe/report/report.hpp"
#include "gpuprobe/report/text_source.hpp"

namespace gpuprobe::report {

/// The most that one report may take, and the most other text that may come before one.
inline constexpr std::size_t largest_report = 128 * MiB;

/// Finds the reports in text that may have a log or a ticket around them, holding one at a time.
class ReportStream {
 public:
  explicit ReportStream(Source& bytes) : text_(bytes) {}

  /// The text of the next report, whole or not; nothing at the end. Throws Error if the input itself fails.
  std::optional<std::string> next();
  /// Why the input has no report, once `next` has found none.
  [[nodiscard]] std::string absence() const;

 private:
  bool read_more();
  bool find_opening();
  std::size_t find_end();
  [[nodiscard]] std::string_view line_prefix() const;

  TextSource text_;
  std::string buffer_;
  /// The buffer has been dealt with up to here.
  std::size_t at_ = 0;
  std::uint64_t since_report_ = 0;
  bool saw_json_ = false;
};

struct SavedReport {
  Report report;
  /// Its JSON as it was saved, with the keys that this version does not know.
  std::string json;
  std::vector<PassedOver> passed_over;
};

/// Parses what `ReportStream::next` gave. Throws Error with the cause.
SavedReport parse_report(std::string text);

/// Tells the user what was not understood in the report from `source`; empty if all was.
std::string passed_over_notice(const SavedReport& saved, const std::string& source);

/// The one report in a file, or in standard input for "-". What was passed over is said on standard error.
/// Throws Error that names the file and the cause.
SavedReport load_saved_report(const std::string& path);
inline Report load_report(const std::string& path) { return load_saved_report(path).report; }

}  // namespace gpuprobe::report
