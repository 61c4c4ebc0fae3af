#pragma once

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/scan/found.hpp"
#include "gpuprobe/trace/programs.hpp"

namespace gpuprobe::trace {

/// The device code in the files that traced programs loaded. Each file is read once, and only when asked
/// about.
class LoadedCode {
 public:
  /// Those of a program's objects whose overall fit is one of `fits`.
  std::vector<const scan::FoundFile*> files_of(const Program& program,
                                               const binary::LoadConditions& conditions,
                                               std::initializer_list<binary::Fit> fits);
  /// Null if it has no device code.
  const scan::FoundFile* file_at(const std::string& path);

 private:
  std::map<std::string, std::optional<scan::FoundFile>> files_;
};

/// Whose PTX one call into the driver's compiler worked on.
struct JitSource {
  std::optional<std::string> file;
  /// Where `file` could not be told. Both are empty for PTX that is in no loaded file.
  Strings candidates;
};

/// `outer` is the traced call that the compiler ran inside, if there is one.
JitSource find_jit_source(const TraceEvent& jit, const Frames& frames, const TraceEvent* outer,
                          const Program& program, const binary::LoadConditions& conditions, LoadedCode& code);

}  // namespace gpuprobe::trace
