// A library with two bad habits: it makes a context on every GPU, and it can burn CPU time.
#include <ctime>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int cudaGetDeviceCount(int* count);
extern "C" int cudaSetDevice(int device);
// NOLINTEND(readability-identifier-naming)

extern "C" int greedy_init() {
  int count = 0;
  cudaGetDeviceCount(&count);
  for (int device = 0; device < count; ++device) {
    cudaSetDevice(device);
  }
  return count;
}

extern "C" void greedy_burn(int milliseconds) {
  const std::clock_t end = std::clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
  for (volatile unsigned work = 0; work % 100'000 != 0 || std::clock() < end;) {
    work = work + 1;
  }
}
