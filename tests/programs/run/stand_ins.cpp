// Built with one of these macros, as a small stand-in for a part of the CUDA toolkit.
#include <dlfcn.h>

#include <cstdlib>

#if defined(AS_COMPILER)
// Ends with the status that it is given.
extern const char* const banner = "Cuda compilation tools, release " AS_COMPILER ", V0";
int main(int /*count*/, char** arguments) { return std::atoi(arguments[1]); }
#elif defined(AS_RUNTIME)
// Like a real runtime, it refuses a driver of an earlier major release.
extern "C" int start() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  int version = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"))(&version);
  return version < AS_RUNTIME * 1000 ? 35 : 0;
}
#else
// Opens a part by its name, as cuDNN does.
extern "C" int open_part(const char* name) { return dlopen(name, RTLD_NOW) == nullptr ? 1 : 0; }
#endif
