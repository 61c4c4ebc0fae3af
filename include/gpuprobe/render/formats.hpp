#pragma once

#include <span>

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::render {

using namespace report;

/// Each becomes an option, --NAME FILE, of every command that makes or shows a report.
struct OutputFormat {
  const char* name;
  const char* help;
  std::string (*render)(const Report&);
};

std::span<const OutputFormat> output_formats();

std::string to_junit(const Report& report);
/// Chrome's trace event format.
std::string to_trace(const Report& report);
std::string to_csv(const Report& report);
std::string to_prometheus(const Report& report);

}  // namespace gpuprobe::render
