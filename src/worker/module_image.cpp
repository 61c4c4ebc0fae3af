#include "gpuprobe/worker/module_image.hpp"

#include "gpuprobe/binary/fatbin.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::worker {

ModuleImage::ModuleImage(const ModuleSource& source) : relocatable_(source.relocatable) {
  try {
    const Fd file = open_for_reading(decode_path(source.path));
    bytes_ = read_at(file.get(), source.offset, source.size);
    if (bytes_.size() != source.size) {
      throw Error("it has become shorter");
    }
  } catch (const Error& error) {
    throw TaskFailed({.kind = report::Failure::Kind::load_error,
                      .detail = fmt::format("cannot read the file: {}", error.what())});
  }
}

Owned<CUmodule> ModuleImage::load(const DriverApi& cuda) {
  Owned module(cuda.unload_module);
  if (relocatable_) {
    Owned link(cuda.destroy_link);
    cuda.create_link(0U, nullptr, nullptr, link.out());
    cuda.add_to_link(link.get(), CU_JIT_INPUT_FATBINARY, bytes_.data(), bytes_.size(), "module", 0U, nullptr,
                     nullptr);
  } else if (bytes_.starts_with(binary::container_magic)) {
    cuda.load_fatbin(module.out(), bytes_.data());
  } else {
    cuda.load_module(module.out(), bytes_.c_str());
  }
  return module;
}

}  // namespace gpuprobe::worker
