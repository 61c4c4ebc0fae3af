#include "gpuprobe/trace/jit_source.hpp"

#include <algorithm>

#include "gpuprobe/scan/examine.hpp"

namespace gpuprobe::trace {
namespace {

/// The file in which `address` lies, if it lies in a module that must be compiled.
const scan::FoundFile* file_with_module_at(std::uint64_t address, const Program& program,
                                           const binary::LoadConditions& conditions, LoadedCode& code) {
  const auto place = program.locate(address);
  const scan::FoundFile* file = place ? code.file_at(place->object->path()) : nullptr;
  if (file == nullptr) {
    return nullptr;
  }
  const std::uint64_t offset = place->object->elf()->offset_of(place->address).value_or(0);
  const auto& modules = file->code.modules;
  const auto after = std::partition_point(modules.begin(), modules.end(), [&](const binary::Module& module) {
    return module.extent.offset <= offset;
  });
  const bool inside =
      after != modules.begin() && offset - std::prev(after)->extent.offset < std::prev(after)->extent.size;
  return inside && binary::choose_image(*std::prev(after), conditions).fit == binary::Fit::jit ? file
                                                                                               : nullptr;
}

/// The driver keeps a pointer to the module that it is loading. The one nearest the top of the stack is
/// current.
const scan::FoundFile* file_by_pointer(const TraceEvent& jit, const Program& program,
                                       const binary::LoadConditions& conditions, LoadedCode& code) {
  std::vector<std::uint64_t> words(jit.values.begin(), jit.values.end());
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= jit.stack.size(); at += sizeof(std::uint64_t)) {
    words.push_back(value_at<std::uint64_t>(jit.stack, at));
  }
  for (const std::uint64_t word : words) {
    if (const scan::FoundFile* file = file_with_module_at(word, program, conditions, code)) {
      return file;
    }
  }
  return nullptr;
}

}  // namespace

const scan::FoundFile* LoadedCode::file_at(const std::string& path) {
  const auto [known, fresh] = files_.try_emplace(path);
  if (std::error_code ignored; fresh && fs::is_regular_file(path, ignored)) {
    if (scan::Contents contents = scan::examine_path(path, {.open_packages = false});
        !contents.result.files.empty()) {
      known->second = std::move(contents.result.files.front());
      known->second->path = path;
    }
  }
  return known->second ? &*known->second : nullptr;
}

std::vector<const scan::FoundFile*> LoadedCode::files_of(const Program& program,
                                                         const binary::LoadConditions& conditions,
                                                         std::initializer_list<binary::Fit> fits) {
  std::vector<const scan::FoundFile*> found;
  for (const auto& [base, object] : program.objects) {
    // The driver's own kernels are native on every GPU that it supports.
    const scan::FoundFile* file =
        object->name().starts_with("libcuda.so") || object->name().starts_with("libnvidia-")
            ? nullptr
            : file_at(object->path());
    if (file != nullptr && std::find(fits.begin(), fits.end(),
                                     binary::select_images(file->code, conditions).fit) != fits.end()) {
      found.push_back(file);
    }
  }
  return found;
}

JitSource find_jit_source(const TraceEvent& jit, const Frames& frames, const TraceEvent* outer,
                          const Program& program, const binary::LoadConditions& conditions,
                          LoadedCode& code) {
  if (outer != nullptr && outer->is(tracer::Role::load_image)) {
    // The program handed over this very image. It is a file's only if it lies in one.
    const auto place =
        program.locate(outer->values[std::string_view(outer->hook->name) == "cuLinkAddData" ? 2 : 1]);
    return {place ? std::optional(place->object->path()) : std::nullopt};
  }
  if (const scan::FoundFile* file = file_by_pointer(jit, program, conditions, code)) {
    return {file->path};
  }
  Strings candidates;
  Strings calling;
  for (const scan::FoundFile* file : code.files_of(program, conditions, {binary::Fit::jit})) {
    candidates.push_back(file->path);
    if (std::any_of(frames.begin(), frames.end(),
                    [&](const Place& frame) { return frame.object->path() == file->path; })) {
      calling.push_back(file->path);
    }
  }
  // A lazy load compiles the kernel that is being launched, and the code that launches it lies in the same
  // file.
  const bool lazy = outer != nullptr && (outer->is(tracer::Role::launch) || outer->is(tracer::Role::module));
  const Strings& narrowed = lazy && calling.size() == 1 ? calling : candidates;
  return narrowed.size() == 1 ? JitSource{narrowed.front()} : JitSource{std::nullopt, candidates};
}

}  // namespace gpuprobe::trace
