#pragma once

#include "gpuprobe/report/finding.hpp"

namespace gpuprobe::report {

/// It keeps a name that this version does not know.
inline CodeName code_named(std::string_view name) { return CodeName::parse(name).value(); }

}  // namespace gpuprobe::report
