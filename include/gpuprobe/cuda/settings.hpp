// The settings that shorten a start and are not caches. `run` prints them, and --what-if tries them.
#pragma once

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/cuda/frameworks.hpp"

namespace gpuprobe::cuda {

enum class SettingId {
  vllm_fork,
  vllm_startup_plan,
  vllm_eager,
  sglang_no_graphs,
  sglang_no_warmup,
  gc_threshold
};

constexpr auto names_of(SettingId /*tag*/) {
  return std::array{"vllm_fork",        "vllm_startup_plan", "vllm_eager",
                    "sglang_no_graphs", "sglang_no_warmup",  "gc_threshold"};
}

/// It is made in one of three ways: by a variable, by arguments, or by a line of Python.
struct SettingInfo {
  SettingId id;
  FrameworkId framework;
  std::string_view label;
  /// The work that it removes.
  std::string_view removes;
  std::string_view variable;
  std::string_view value;
  /// To append to the server's command.
  std::vector<std::string_view> arguments;
  /// To run as each interpreter starts.
  std::string_view python_line;
  /// What it costs after the start; empty if nothing.
  std::string_view cost;
  /// The cache in which one start leaves what the next ones need for it.
  std::optional<CacheId> kept_in;
  /// The earliest release of the framework that is known to have it.
  std::optional<Version> since;
};

std::span<const SettingInfo> start_settings();
const SettingInfo& setting_info(SettingId id);

/// "VLLM_ENABLE_STARTUP_PLAN=1", "--enforce-eager", or the line of Python.
std::string setting_text(const SettingInfo& setting);

/// Whether a remedy can set it: a cache's variable, one of the settings above, or one of Python or its
/// libraries.
bool is_remedy_variable(const std::string& name);

}  // namespace gpuprobe::cuda
