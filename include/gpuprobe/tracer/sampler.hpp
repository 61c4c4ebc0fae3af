#pragma once

#include "gpuprobe/tracer/system.hpp"

// Samples each thread's stack as it uses CPU time, until the first kernel has finished.
namespace gpuprobe::tracer {

void install_sampler();
void sample_this_thread();

/// Replaces a new thread's start routine and its argument with ones that first start sampling.
void sample_new_thread(Word& routine, Word& argument);

}  // namespace gpuprobe::tracer
