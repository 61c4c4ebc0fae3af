#pragma once

#include <cstddef>
#include <functional>

namespace gpuprobe::inline util {

/// How many threads all `parallel_for` calls may use together. It starts at 1.
void allow_threads(int count);

/// Calls `work` for each index in order of starting, on this thread and any that are spare. Calls may nest.
/// The first exception stops further calls and is thrown again here.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace gpuprobe::inline util
