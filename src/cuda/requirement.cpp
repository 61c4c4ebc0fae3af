#include "gpuprobe/cuda/requirement.hpp"

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::cuda {
namespace {

RequirementFit comparison_fit(Version actual, std::string_view relation, Version wanted) {
  const bool less = actual < wanted;
  const bool equal = actual == wanted;
  const bool greater = actual > wanted;
  const std::initializer_list<std::pair<std::string_view, bool>> relations{
      {"=", equal}, {"!=", !equal}, {"<", less}, {"<=", !greater}, {">", greater}, {">=", !less}};
  for (const auto& [name, holds] : relations) {
    if (name == relation) {
      return holds ? RequirementFit::met : RequirementFit::unmet;
    }
  }
  return RequirementFit::depends;
}

RequirementFit condition_fit(std::string_view condition, Version release, std::optional<int> branch) {
  constexpr std::string_view signs = "<>=!";
  const std::size_t relation_at = condition.find_first_of(signs);
  const std::size_t value_at = condition.find_first_not_of(signs, relation_at);
  if (value_at == std::string_view::npos) {
    return RequirementFit::depends;
  }
  const std::string_view subject = condition.substr(0, relation_at);
  const std::string_view relation = condition.substr(relation_at, value_at - relation_at);
  const auto wanted = Version::parse(fmt::format("{}.0", condition.substr(value_at)));
  if (wanted && subject == "cuda") {
    return comparison_fit(release, relation, *wanted);
  }
  // Only the driver's branch is known, so a bound inside that branch decides nothing.
  if (wanted && subject == "driver" && branch && (wanted->major != *branch || wanted->minor == 0)) {
    return comparison_fit({*branch, 0}, relation, *wanted);
  }
  return RequirementFit::depends;
}

}  // namespace

RequirementFit requirement_fit(std::string_view requirement, Version release, std::optional<int> branch) {
  const Strings alternatives = split(requirement, " ");
  RequirementFit best = alternatives.empty() ? RequirementFit::met : RequirementFit::unmet;
  for (const auto& alternative : alternatives) {
    RequirementFit worst = RequirementFit::met;
    for (const auto& condition : split(alternative, ",")) {
      worst = std::min(worst, condition_fit(condition, release, branch));
    }
    best = std::max(best, worst);
  }
  return best;
}

}  // namespace gpuprobe::cuda
