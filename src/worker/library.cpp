#include "gpuprobe/worker/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::worker {

Library::Library(const std::string& name) : handle_(::dlopen(name.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) {
    error_ = ::dlerror();
  }
}

std::string Library::path() const {
  link_map* map = nullptr;
  if (handle_ == nullptr || ::dlinfo(handle_, RTLD_DI_LINKMAP, &map) != 0) {
    return "";
  }
  std::error_code problem;
  const fs::path real = fs::canonical(map->l_name, problem);
  return problem ? map->l_name : real.string();
}

void* Library::address_of(const char* name) const {
  return handle_ != nullptr ? ::dlsym(handle_, name) : nullptr;
}

}  // namespace gpuprobe::worker
