#pragma once

#include "gpuprobe/util/environment.hpp"

namespace gpuprobe::trace {

/// What a command needs in order to start under LD_AUDIT as it does without. Throws Error, with the reason,
/// if this machine's loader would break it.
EnvironmentChanges settings_for_auditing();

}  // namespace gpuprobe::trace
