#pragma once

#include "gpuprobe/trace/programs.hpp"

// What a stack says about who is at work.
namespace gpuprobe::trace {

/// libcuda, a shared libcudart, or one of the driver's other libraries.
bool is_driver_object(const ObjectFile& object);
/// "NVRTC" for libnvrtc, and so on; nothing for an object that is no compiler.
std::optional<std::string> compiler_library(const ObjectFile& object);
/// The compiler that a program such as cc1plus is or belongs to.
std::optional<std::string> compiler_program(const std::string& path);

/// The innermost object that is not libc, the loader or another of the system's runtime libraries.
const ObjectFile* working_object(const Frames& frames, const Programs& programs);
bool is_in_loader(const Frames& frames);
/// The innermost object outside the driver, the runtime and the tracer.
const ObjectFile* cuda_caller(const Frames& frames, const Programs& programs);
/// The outermost function with the name of one of CUDA's APIs: the one that the program itself called.
std::optional<std::string> outermost_cuda_call(const Frames& frames, const Programs& programs);

}  // namespace gpuprobe::trace
