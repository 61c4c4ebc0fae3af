// What probe decides about GPUs without starting a worker.
#include <gtest/gtest.h>

#include "gpuprobe/probe/context_size.hpp"

namespace gpuprobe::probe {
namespace {

TEST(SelectedGpus, OnePerModelThatHasNotFailed) {
  const std::vector<SelectedGpu> gpus{{.facts = {.index = 0, .name = "A"}},
                                      {.facts = {.index = 1, .name = "A"}},
                                      {.facts = {.index = 2, .name = "B"}}};
  const std::vector<std::pair<Failures, std::vector<int>>> cases{
      {{}, {0, 2}},
      {{{.gpu = 0}}, {1, 2}},
      {{{.gpu = 2}}, {0}},
      {{{.gpu = 0, .file = "k.so"}}, {0, 2}},
  };
  for (const auto& [failures, expected] : cases) {
    std::vector<int> indexes;
    for (const SelectedGpu& gpu : one_per_model(gpus, failures)) {
      indexes.push_back(gpu.facts.index);
    }
    EXPECT_EQ(indexes, expected);
  }
}

TEST(ContextSize, LeavesOutWhatOtherProcessesHold) {
  using report::Basis;
  const report::Board idle{.process_count = 0, .used_memory_bytes = 100 * MiB};
  const report::Board busy{.process_count = 1, .used_memory_bytes = 8 * GiB};
  struct Case {
    const char* what;
    SelectedGpu gpu;
    std::optional<std::uint64_t> used_bytes;
    std::optional<Basis> basis;
  };
  constexpr std::uint64_t own = 500 * MiB;
  const std::vector<Case> cases{
      {"alone", {.board = idle}, 100 * MiB + own, Basis::measured},
      {"beside others", {.board = busy}, 8 * GiB + own, Basis::estimated},
      {"others have left", {.board = busy}, own, std::nullopt},
      {"without NVML", {}, own, Basis::estimated},
      {"too much to be one context", {}, 2 * GiB, std::nullopt},
      {"a MIG instance", {.facts = {.mig = true}, .board = busy}, own, Basis::estimated},
      {"no figure", {.board = idle}, std::nullopt, std::nullopt},
  };
  for (const Case& one : cases) {
    const auto size = context_size(one.gpu, one.used_bytes);
    ASSERT_EQ(size.has_value(), one.basis.has_value()) << one.what;
    if (size) {
      EXPECT_EQ(size->bytes, own) << one.what;
      EXPECT_EQ(size->basis, one.basis) << one.what;
    }
  }
}

}  // namespace
}  // namespace gpuprobe::probe
