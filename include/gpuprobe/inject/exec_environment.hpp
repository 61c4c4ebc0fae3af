#pragma once

#include "gpuprobe/inject/system.hpp"

namespace gpuprobe::inject {

/// Remembers the path from which the loader took the tracer.
void remember_own_path(char** environment);

/// Takes the tracer out of LD_AUDIT if the next program could not open it, since its loader would complain.
/// That happens once gpuprobe has ended, and in another namespace or as another user.
void drop_unreachable_tracer(char** environment);

}  // namespace gpuprobe::inject
