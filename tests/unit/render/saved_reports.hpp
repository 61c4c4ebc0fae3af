// The reports in tests/reports, and every way to render one.
#pragma once

#include <fstream>
#include <map>
#include <sstream>

#include "gpuprobe/render/document.hpp"
#include "gpuprobe/render/formats.hpp"
#include "gpuprobe/report/json.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::render {

inline std::string read_whole(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// By release and name, such as "1.0/init".
inline const std::map<std::string, Report>& saved_reports() {
  static const auto reports = [] {
    std::map<std::string, Report> read;
    const fs::path folder = TESTS_FOLDER "/reports";
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().extension() == ".json") {
        const fs::path name = entry.path().lexically_relative(folder).replace_extension();
        read[name] = report_from_json(read_whole(entry.path()));
      }
    }
    return read;
  }();
  return reports;
}

inline std::string plain_text(const Report& report) { return to_text(lay_out(report), false); }

/// The formats that have an option, and the text for the terminal.
inline std::vector<OutputFormat> every_format() {
  std::vector<OutputFormat> formats(output_formats().begin(), output_formats().end());
  formats.push_back({.name = "text", .render = plain_text});
  return formats;
}

}  // namespace gpuprobe::render
