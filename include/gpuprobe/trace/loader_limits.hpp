#pragma once

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe {

/// What the command needs in order to start under LD_AUDIT as it does without. Throws Error, with the reason,
/// if this machine's loader would break it.
EnvironmentChanges settings_for_auditing(const Strings& command);

}  // namespace gpuprobe
