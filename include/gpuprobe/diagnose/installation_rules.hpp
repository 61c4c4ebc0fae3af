// The rules of `scan` about a target as a whole.
#pragma once

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::diagnose {

/// All of scan's findings about its input, files and installations, where the latter replace those of the
/// former that say the same.
Findings scan_findings(const Report& report);
Findings installation_findings(const Report& report);
Findings driver_need_findings(const Scan& scan, const Installation& installation);

}  // namespace gpuprobe::diagnose
