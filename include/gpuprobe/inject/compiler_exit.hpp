// Learns how a CUDA compiler ends. Only its parent could otherwise tell.
#pragma once

#include <link.h>

namespace gpuprobe::inject {

void find_on_exit(const link_map& libc);
/// Call it once libc has started. It does nothing in any other program.
void watch_compiler_exit();

}  // namespace gpuprobe::inject
