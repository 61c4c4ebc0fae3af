#include "gpuprobe/report/lookup.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::report {
namespace {

TEST(Lookup, NamesAFileWithoutItsTarget) {
  const Report report{.inputs = {"app", "dir/", "v1.tar", "x/k.so"}, .files = {{.path = "x/k.so"}}};
  const std::vector<std::pair<const char*, const char*>> cases{
      {"app/lib/k.so", "lib/k.so"}, {"dir/k.so", "k.so"},     {"v1.tar!k.so", "k.so"},
      {"x/k.so", "k.so"},           {"v1.tar", "the target"}, {"apple/k.so", "apple/k.so"}};
  for (const auto& [path, expected] : cases) {
    EXPECT_EQ(lasting_name(report, path), expected);
  }
}

TEST(Lookup, KeepsTheFirstRunApart) {
  Gpu gpu;
  mark_skipped(gpu, Phase::driver_init, "busy");
  EXPECT_EQ(find_phase(gpu, Phase::driver_init)->skipped, "busy");
  for (const double sample : {90, 1, 3}) {
    add_sample(gpu, Phase::driver_init, Millis(sample));
  }
  EXPECT_EQ(first_run(gpu, Phase::driver_init), Millis(90));
  EXPECT_EQ(typical_run(gpu, Phase::driver_init), Millis(2));
  EXPECT_FALSE(find_phase(gpu, Phase::driver_init)->skipped);
  EXPECT_FALSE(first_run(gpu, Phase::jit_cold));
}

TEST(Lookup, KnowsWhatFailsAGate) {
  const std::vector<std::tuple<Severity, FailOn, bool>> cases{{Severity::error, FailOn::error, true},
                                                              {Severity::warning, FailOn::error, false},
                                                              {Severity::warning, FailOn::warning, true},
                                                              {Severity::error, FailOn::never, false}};
  for (const auto& [severity, level, fails] : cases) {
    EXPECT_EQ(fails_gate({.severity = severity}, {.fail_on = level}), fails);
  }
  EXPECT_FALSE(fails_gate({.severity = Severity::error, .waived = Waiver::baseline}, {}));
}

TEST(Lookup, CountsOnlyTheJitThatAStartPays) {
  const cuda::Arch arch{80};
  const Target target{.arch = arch, .jit = JitCost{.time = Millis(5)}};
  const Report report{.files = {{.format = cuda::FileFormat::shared_library, .targets = {target}},
                                {.format = cuda::FileFormat::object, .targets = {target}}}};
  EXPECT_EQ(total_jit(report, arch), Millis(5));
  EXPECT_EQ(jit_basis(report, arch), Basis::estimated);
  EXPECT_EQ(jit_basis(report, cuda::Arch{90}), Basis::measured);
}

TEST(Lookup, SelectsAGpuByIndexOrUuid) {
  const Gpu gpu{.index = 2, .uuid = format_uuid("0123456789abcdef", false)};
  EXPECT_EQ(gpu.uuid, "GPU-30313233-3435-3637-3839-616263646566");
  const std::vector<std::pair<const char*, bool>> cases{
      {"2", true}, {"3", false}, {"gpu-3031", true}, {"30313", true}, {"3435", false}};
  for (const auto& [selector, selects] : cases) {
    EXPECT_EQ(is_selected_by(gpu, selector), selects) << selector;
  }
  EXPECT_EQ(format_pci_address(0, 0x3b, 1), "0000:3b:01.0");
}

TEST(Lookup, SumsWarmModules) {
  const Warm warm{.modules = {{.state = WarmModule::State::compiled, .compile = Millis(7), .load = Millis(1)},
                              {.state = WarmModule::State::cached, .load = Millis(2)}}};
  EXPECT_EQ(compile_time(warm), Millis(7));
  EXPECT_EQ(load_time(warm), Millis(3));
  EXPECT_EQ(count_modules(warm, WarmModule::State::cached), 1U);
}

}  // namespace
}  // namespace gpuprobe::report
