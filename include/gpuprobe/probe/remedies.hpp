#pragma once

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::probe {

/// A change that needs no root, as a trial applies it and as a user does.
struct Remedy {
  report::RemedyKind kind = report::RemedyKind::control;
  std::string label;
  EnvironmentChanges environment;
  /// Another process keeps a context on the GPU.
  bool hold = false;
  bool removes_jit = false;
  Strings commands;
  std::optional<std::string> skipped;
};

/// All that --what-if knows, and a control that changes nothing.
std::vector<Remedy> remedies_for(const report::Report& report, const report::Gpu& gpu);

}  // namespace gpuprobe::probe
