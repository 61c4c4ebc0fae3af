#pragma once

#include <string>
#include <string_view>

#include "gpuprobe/report/passed_over.hpp"
#include "gpuprobe/report/report.hpp"

namespace gpuprobe::report {

std::string report_to_json(const Report& report);

/// Reads exactly one JSON document. Throws Error with the cause. In a later 1.x format, values that this
/// version does not know are no error, and are listed in `passed_over`.
Report report_from_json(std::string_view text, std::vector<PassedOver>* passed_over = nullptr);

/// Lays out text that `report_from_json` has accepted as `report_to_json` would, keeping every key.
std::string reformat_json(std::string_view text);

/// The JSON Schema of what `report_to_json` writes.
std::string report_schema();

}  // namespace gpuprobe::report
