#include "gpuprobe/cuda/gpu_names.hpp"

#include <algorithm>
#include <map>

#include "gpuprobe/cuda/releases.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::cuda {
namespace {

const std::map<int, std::string_view>& models_by_capability() {
  static const std::map<int, std::string_view> models{
      {30, "K10"},
      {35, "K20,K20c,K20m,K20X,K20Xm,K40,K40c,K40m"},
      {37, "K80"},
      {50, "M10,GTX 750"},
      {52, "M4,M40,M60,GTX 950,GTX 960,GTX 970,GTX 980,GTX TITAN X"},
      {53, "Jetson Nano,TX1"},
      {60, "P100,GP100"},
      {61, "P4,P40,P1000,P2000,P4000,P5000,P6000,GTX 1050,GTX 1060,GTX 1070,GTX 1080,TITAN Xp"},
      {62, "TX2"},
      {70, "V100,V100S,GV100,TITAN V"},
      {72, "Xavier"},
      {75,
       "T4,T4G,T400,T600,T1000,GTX 1650,GTX 1660,RTX 2060,RTX 2070,RTX 2080,TITAN RTX,Quadro RTX 3000,Quadro "
       "RTX 4000,"
       "Quadro RTX 5000,Quadro RTX 6000,Quadro RTX 8000,RTX 8000"},
      {80, "A100,A800,A30"},
      {86,
       "A2,A10,A10G,A16,A40,A400,A1000,A2000,A3000,A4000,A4500,A5000,A5500,A6000,RTX 3050,RTX 3060,RTX "
       "3070,RTX 3080,RTX 3090"},
      {87, "Orin,Orin Nano"},
      {89,
       "L2,L4,L20,L40,L40S,RTX 4050,RTX 4060,RTX 4070,RTX 4080,RTX 4090,Ada,RTX 2000 Ada,RTX 4000 Ada,RTX "
       "4000 SFF Ada,RTX 4500 Ada,"
       "RTX 5000 Ada,RTX 5880 Ada,RTX 6000 Ada"},
      {90, "H100,H200,H800,H20,GH200,Hopper"},
      {100, "B100,B200,GB200"},
      {103, "B300,GB300"},
      {110, "Thor,T4000,T5000"},
      {120,
       "RTX 5050,RTX 5060,RTX 5070,RTX 5080,RTX 5090,RTX PRO 2000,RTX PRO 4000,RTX PRO 4500,RTX PRO 5000,RTX "
       "PRO 6000"},
      {121, "GB10,DGX Spark"},
  };
  return models;
}

/// Words of product names that do not change the architecture.
bool is_name_filler(const std::string& word) {
  static const Strings fillers = split(
      "nvidia geforce tesla quadro rtx grid jetson agx nx ti super d laptop gpu mobile generation edition "
      "server "
      "workstation max q blackwell pcie nvl nvl72 with design ls dgxs mig",
      " ");
  const bool capacity =
      word.size() > 2 &&
      (word.ends_with("gb") || word.ends_with('g') || word.ends_with('q') || word.ends_with('c')) &&
      parse_integer<int>(word.substr(0, 1));
  return capacity || word.starts_with("sxm") || word.starts_with("hbm") ||
         std::find(fillers.begin(), fillers.end(), word) != fillers.end();
}

/// How many words from `at` on spell a model, and its capability. Spaces in a model's name are optional.
std::pair<std::size_t, int> longest_model(const Strings& words, std::size_t at) {
  std::pair<std::size_t, int> best{};
  std::string joined;
  for (std::size_t end = at; end < words.size() && end < at + 4; ++end) {
    joined += words[end];
    for (const auto& [number, names] : models_by_capability()) {
      for (const auto& name : split(lower(names), ",")) {
        const std::string model = replace_all(name, " ", "");
        if (joined == model || joined == model + "ti" || joined == "rtx" + model) {
          best = {end - at + 1, number};
        }
      }
    }
  }
  return best;
}

[[noreturn]] void unknown_gpu(std::string_view item, const std::string& word) {
  Strings known;
  for (const auto& [number, names] : models_by_capability()) {
    known.push_back(Arch{number}.str());
    for (auto& name : split(names, ",")) {
      known.push_back(std::move(name));
    }
  }
  const std::string hint = did_you_mean(trim(item), known);
  throw Error(
      "--arch does not know '{}'; {}Give a model such as A100, or the compute capability, such as 8.0, from "
      "`nvidia-smi --query-gpu=compute_cap --format=csv`",
      trim(item), hint.empty() ? did_you_mean(word, known) : hint);
}

void parse_item(std::string_view item, std::vector<Arch>& archs) {
  Strings words;
  for (const auto& word : split(lower(item), " \t\r\"'")) {
    const Strings parts = Arch::parse(word) ? Strings{word} : split(word, "-_");
    words.insert(words.end(), parts.begin(), parts.end());
  }
  const std::size_t before = archs.size();
  for (std::size_t at = 0; at < words.size();) {
    const auto [length, number] = longest_model(words, at);
    const auto arch = length != 0 ? Arch{number} : Arch::parse(words[at]);
    // A capability that is newer than the table is taken on trust.
    if (arch && (first_release_for({arch->number}) || (arch->number > 121 && arch->number < 200))) {
      archs.push_back({arch->number});
    } else if (!is_name_filler(words[at])) {
      unknown_gpu(item, words[at]);
    }
    at += std::max<std::size_t>(length, 1);
  }
  if (archs.size() == before && !words.empty()) {
    unknown_gpu(item, words.front());
  }
}

}  // namespace

std::vector<Arch> parse_architectures(std::string_view text) {
  std::vector<Arch> archs;
  for (const auto& item : split(text, ",;\n")) {
    parse_item(item, archs);
  }
  if (archs.empty()) {
    throw Error("--arch is empty; give a model such as A100, or a compute capability such as 8.0");
  }
  std::sort(archs.begin(), archs.end());
  archs.erase(std::unique(archs.begin(), archs.end()), archs.end());
  return archs;
}

std::optional<int> parse_driver_branch(std::string_view text) {
  constexpr int lowest_branch = 100;
  const std::string lowered = lower(trim(text));
  const std::string number = lowered.substr(lowered.starts_with('r') ? 1 : 0);
  const auto major = parse_integer<int>(number.substr(0, number.find('.')));
  return major >= lowest_branch ? major : std::nullopt;
}

Version parse_driver(std::string_view text) {
  const auto branch = parse_driver_branch(text);
  const auto release = branch ? release_of_branch(*branch) : Version::parse(trim(text));
  if (!release || release->major < 8) {
    throw Error(
        "--driver does not know '{}'; give a driver version such as 535 or 535.104.05, or its CUDA version "
        "such as 12.2",
        text);
  }
  return *release;
}

}  // namespace gpuprobe::cuda
