// Makes a real library's first call after a cudaMalloc, and prints the milliseconds that it took.
//
//     first_call npp|cublas FOLDER     FOLDER holds the libraries of CUDA 10.2
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

template <class Function>
Function* find(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::_Exit(2);
  }
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) {
    return 2;
  }
  const std::string folder = arguments[2];
  const bool npp = std::string(arguments[1]) == "npp";
  auto* set = npp ? find<int(float, void*, int)>(folder + "/libnpps.so.10", "nppsSet_32f") : nullptr;
  auto* create = npp ? nullptr : find<int(void**)>(folder + "/libcublas.so.10", "cublasCreate_v2");
  void* memory = nullptr;
  void* handle = nullptr;
  const std::string runtime = folder + "/libcudart.so.10.2";
  int status = find<int(void**, std::size_t)>(runtime, "cudaMalloc")(&memory, 4096);
  const auto start = std::chrono::steady_clock::now();
  status |= npp ? set(1, memory, 1024) : create(&handle);
  status |= find<int()>(runtime, "cudaDeviceSynchronize")();
  std::printf("%f\n",
              std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  return status == 0 ? 0 : 1;
}
