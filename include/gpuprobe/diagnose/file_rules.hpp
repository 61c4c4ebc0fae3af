// The rules about the device code in files.
#pragma once

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::diagnose {

/// For init and scan.
Findings file_findings(const Report& report);
/// For warm, which cures JIT and so reports only what cannot load.
Findings warm_file_findings(const Report& report);
/// The finding for a file whose verdict is jit.
Finding jit_finding(const Report& report, const File& file, const Target& target);
std::string scan_summary(const Report& report);

}  // namespace gpuprobe::diagnose
