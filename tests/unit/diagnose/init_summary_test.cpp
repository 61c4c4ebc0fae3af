#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

void add_second_gpu(Report& report) {
  Gpu& second = report.gpus.emplace_back(Gpu{.index = 1, .arch = hopper});
  add_sample(second, Phase::cold_start, Seconds(2));
  add_sample(second, Phase::driver_init, Seconds(1));
}

TEST(InitSummary, EachKindOfResult) {
  const std::string plain = "Cold start takes 400 ms. 25% of it is driver init and 50% the context.";
  expect_summaries(
      healthy(Command::init),
      {
          {plain, unchanged},
          {plain + " No device code was found in the files named.", [](Report& r) { r.inputs = {"a"}; }},
          {plain + " The files named add no JIT.",
           [](Report& r) {
             r.inputs = {"a"};
             r.files = {native_file()};
           }},
          {plain + " k.so cannot load here.", [](Report& r) { r.files = {unloadable_file()}; }},
          {"Cold start takes an estimated 3.40 s. 88% of it is PTX JIT for k.so.",
           [](Report& r) { r.files = {jit_file()}; }},
          {"Cold start takes 900 s. 99% of it is PTX JIT for k.so.",
           [](Report& r) {
             r.files = {jit_file("k.so", Seconds(900))};
             target(r).jit->basis = Basis::measured;
           }},
          {"Cold start could not be measured. Measuring failed in driver init.",
           [](Report& r) {
             r.gpus.front().phases.clear();
             r.failures = {{.gpu = 0, .phase = Phase::driver_init}};
           }},
          {"2 of 2 GPUs were measured. The slowest is GPU 1. Cold start takes 2.00 s. 50% of it is driver "
           "init and 0% the context.",
           add_second_gpu},
          {"1 of 2 GPUs were measured. The slowest is GPU 0. " + plain,
           [](Report& r) { r.gpus.push_back({.index = 1}); }},
          {"Cold start could not be measured on any GPU.",
           [](Report& r) {
             r.gpus = {{.index = 0}, {.index = 1}};
           }},
      });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
