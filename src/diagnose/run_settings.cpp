// The settings of inference servers that shorten a start, and are not caches.
#include "gpuprobe/diagnose/run_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::diagnose {
namespace {

Finding server_setting_finding(const cuda::SettingInfo& setting, Millis time) {
  const std::string_view server = cuda::framework(setting.framework).label;
  Finding finding =
      make_finding(Code::server_setting, cuda::setting_text(setting),
                   fmt::format("{} spent {} on {}", server, format_duration(time), setting.removes));
  if (!setting.cost.empty()) {
    // It has no time and no command, so that it is listed after the free remedies and is not pasted with
    // them.
    finding.summary += ", which a setting removes at a cost";
    finding.evidence = {fmt::format("Cost: {}.", setting.cost)};
    finding.remedy = fmt::format("Only if the start matters more than that, {} {}.",
                                 setting.variable.empty() ? "add" : "set", cuda::setting_text(setting));
    return finding;
  }
  finding.time = time;
  finding.remedy = "Set:";
  finding.commands = {"export " + cuda::setting_text(setting)};
  return finding;
}

}  // namespace

Findings server_setting_findings(const Start& start, const Profile& profile) {
  const bool repeats_imports =
      any_where(profile.lanes, [](const Lane& lane) { return lane.repeats_imports; });
  Findings findings;
  for (const SettingRemedy& remedy : profile.remedies) {
    const cuda::SettingInfo& setting = cuda::setting_info(remedy.id.known().value());
    const bool has_own_finding = setting.id == cuda::SettingId::vllm_fork && repeats_imports;
    if (remedy.skipped || profile.server != setting.framework || has_own_finding) {
      continue;
    }
    if (setting.cost.empty() ? remedy.time >= thresholds::notable_time : is_notable(remedy.time, start)) {
      findings.push_back(server_setting_finding(setting, remedy.time));
    }
  }
  return findings;
}

}  // namespace gpuprobe::diagnose
