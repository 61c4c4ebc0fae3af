// The rules of `diff`.
#pragma once

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::diagnose {

Findings diff_findings(const Report& report);
std::string diff_summary(const Report& report);

}  // namespace gpuprobe::diagnose
