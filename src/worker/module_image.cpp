#include "gpuprobe/worker/module_image.hpp"

#include "gpuprobe/binary/fatbin.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe {
namespace {

/// `__fatBinC_Wrapper_t` from the toolkit's fatbinary_section.h, in the version that a device link leaves.
struct LinkedFatbin {
  int magic = 0x466243B1;
  int version = 2;
  const void* linked = nullptr;
  const void* const* relocatable = nullptr;
};

}  // namespace

ModuleImage::ModuleImage(const ModuleSource& source) {
  try {
    const Fd file = open_for_reading(decode_path(source.path));
    for (const FilePart& part : source.parts) {
      if (parts_.emplace_back(read_at(file.get(), part.offset, part.size)).size() != part.size) {
        throw Error("it has become shorter");
      }
    }
  } catch (const Error& error) {
    throw TaskFailed(
        {.kind = Failure::Kind::load_error, .detail = fmt::format("cannot read the file: {}", error.what())});
  }
}

Owned<CUmodule> ModuleImage::load(const Cuda& cuda) const {
  Owned module(cuda.unload_module);
  if (parts_.size() > 1) {
    std::vector<const void*> relocatable;
    for (auto part = parts_.begin() + 1; part != parts_.end(); ++part) {
      relocatable.push_back(part->data());
    }
    relocatable.push_back(nullptr);
    const LinkedFatbin wrapper{.linked = parts_.front().data(), .relocatable = relocatable.data()};
    cuda.load_module(module.out(), &wrapper);  // cuModuleLoadFatBinary refuses a wrapper
  } else if (parts_.front().starts_with(container_magic)) {
    cuda.load_fatbin(module.out(), parts_.front().data());
  } else {
    cuda.load_module(module.out(), parts_.front().c_str());
  }
  return module;
}

}  // namespace gpuprobe
