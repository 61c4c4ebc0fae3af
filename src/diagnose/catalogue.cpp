#include "gpuprobe/diagnose/catalogue.hpp"

#include "gpuprobe/diagnose/catalogue_topics.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::diagnose {

std::span<const FindingInfo> catalogue() {
  static const auto table = [] {
    std::vector<FindingInfo> all;
    for (const auto topic :
         {file_catalogue, setting_catalogue, machine_catalogue, run_catalogue, other_catalogue}) {
      append(all, topic());
    }
    return all;
  }();
  return table;
}

const FindingInfo& finding_info(std::string_view code) {
  for (const FindingInfo& known : catalogue()) {
    if (known.code == code) {
      return known;
    }
  }
  Strings codes;
  for (const FindingInfo& known : catalogue()) {
    codes.emplace_back(known.code);
  }
  throw Error("there is no finding '{}'; {}`gpuprobe explain` lists them", code, did_you_mean(code, codes));
}

Finding make_finding(std::string_view code, std::string subject, std::string summary, Strings evidence) {
  const FindingInfo& known = finding_info(code);
  return {std::string(code),  known.severity,      std::move(subject),
          std::move(summary), std::move(evidence), std::string(known.remedy)};
}

}  // namespace gpuprobe::diagnose
