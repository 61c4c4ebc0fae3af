#include "gpuprobe/report/profile.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::report {

std::string_view cause_label(CauseKind kind) {
  constexpr std::array labels{
      "Python itself", "loading libraries", "imports",   "weights",   "reading files",
      "CUDA start",    "NCCL set-up",       "PTX JIT",   "compiling", "first GPU work",
      "functions",     "child processes",   "network",   "locks",     "sleeping",
      "other ranks",   "steady GPU work",   "host work", "waiting",   "unattributed"};
  static_assert(labels.size() == names_of(CauseKind{}).size());
  return labels.at(static_cast<std::size_t>(kind));
}

std::vector<CauseGroup> cause_groups(const Profile& profile) {
  std::vector<CauseGroup> groups;
  for (const Cause& cause : profile.causes) {
    CauseGroup* group = first_where(groups, [&](const CauseGroup& one) { return one.label == cause.group; });
    if (group == nullptr) {
      group = &groups.emplace_back(CauseGroup{cause.kind, cause.group});
    }
    group->time += cause.time;
    group->causes.push_back(&cause);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const CauseGroup& a, const CauseGroup& b) { return a.time > b.time; });
  return groups;
}

Millis time_of_kind(const Profile& profile, CauseKind kind) {
  Millis time{};
  for (const Cause& cause : profile.causes) {
    if (cause.kind == kind) {
      time += cause.time;
    }
  }
  return time;
}

std::string function_label(const SlowFunction& function) {
  std::string place = base_name(function.file) + (function.line ? fmt::format(":{}", *function.line) : "");
  if (!function.callee.empty()) {
    return fmt::format("{} at {}", function.callee, place);
  }
  if (function.function.empty() || function.function == "<module>") {
    return place;
  }
  return fmt::format("{} ({})", function.function, place);
}

}  // namespace gpuprobe::report
