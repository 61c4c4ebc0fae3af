#pragma once

#include "gpuprobe/inject/system.hpp"

namespace gpuprobe::inject {

/// Notices a program that asks for the same path again and again with pauses between, as one that waits for a
/// lock file does. No sampler could see that, since each look takes microseconds.
void note_path_probe(const char* path);

}  // namespace gpuprobe::inject
