#pragma once

#include "gpuprobe/scan/examine.hpp"
#include "gpuprobe/scan/manifest.hpp"

namespace gpuprobe::scan {

/// What the final file system of each image in the store holds; nothing if the store is not an image's.
std::optional<ScanResult> read_images(BlobStore& store, const ExamineOptions& options);

}  // namespace gpuprobe::scan
