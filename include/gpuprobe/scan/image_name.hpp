#pragma once

#include "gpuprobe/scan/examine.hpp"

namespace gpuprobe::scan {

/// Whether a target that is no file could be an image's name.
bool looks_like_image_name(const std::string& target);

/// Reads a named image through docker, podman or skopeo. If none can, the result says what to run.
Contents examine_named_image(const std::string& name, const ExamineOptions& options);

}  // namespace gpuprobe::scan
