#pragma once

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
  bool fill();
  bool find_opening();
  std::size_t find_end();

  TextSource text_;
  std::string buffer_;
  /// What has been dealt with, in the buffer.
  std::size_t at_ = 0;
  std::uint64_t since_report_ = 0;
  bool saw_json_ = false;
};

/// Parses what `ReportStream::next` gave. Throws Error with the cause.
Report parse_report(const std::string& text);

/// The one report in a file, or in standard input for "-". Throws Error that names the file and the cause.
Report load_report(const std::string& path, std::string* json = nullptr);

}  // namespace gpuprobe::report
