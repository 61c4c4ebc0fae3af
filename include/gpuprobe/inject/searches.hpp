// Follows the loader's searches for NVIDIA's libraries.
#pragma once

#include <link.h>

namespace gpuprobe::inject {

/// Takes what la_objsearch is told: first the name that is asked for, and then each path that is tried.
void note_search_step(const char* name, const link_map& wanted_by, unsigned step);

}  // namespace gpuprobe::inject
