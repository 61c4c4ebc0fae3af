#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

Edit median_of(Phase phase, double ms) {
  return [=](Report& r) {
    std::erase_if(r.gpus.front().phases, [&](const PhaseTimes& timed) { return timed.name == phase; });
    add_sample(r.gpus.front(), phase, Millis(ms));
  };
}

TEST(MachineRules, AHealthyMachineHasNoFindings) {
  for (const Command command : {Command::init, Command::warm, Command::copy}) {
    EXPECT_THAT(diagnosed(healthy(command), unchanged).findings, testing::IsEmpty()) << name_of(command);
  }
}

TEST(MachineRules, EachRule) {
  expect_rules(
      healthy(Command::init),
      {
          {"many-gpus", "With one GPU visible it takes 50.0 ms", median_of(Phase::driver_init_one_gpu, 50),
           median_of(Phase::driver_init_one_gpu, 70)},
          {"slow-driver-init", "takes 1.00 s", median_of(Phase::driver_init, 1000),
           median_of(Phase::driver_init, 999)},
          {"persistence-off", "info: persistence mode is off for 1 GPU",
           [](Report& r) { board(r).persistence = false; }, [](Report& r) { board(r).persistence.reset(); }},
          {"persistence-off", "warning: ",
           [](Report& r) {
             board(r).persistence = false;
             median_of(Phase::driver_init, 2000)(r);
           },
           [](Report& r) { board(r).persistence = true; }},
          {"gpu-busy", "2 other processes on it, with 1 GiB",
           [](Report& r) {
             board(r).process_count = 2;
             board(r).used_memory_bytes = 1 * GiB;
           },
           [](Report& r) { board(r).process_count = 0; }},
          {"gpu-suspended", "had to be woken",
           [](Report& r) { r.driver->suspended_gpus = {board(r).pci_bus_id}; },
           [](Report& r) { r.driver->suspended_gpus = {"0000:02:00.0"}; }},
          {"mig-no-instance", "warning: the H100 at", [](Report& r) { board(r).mig_enabled = true; },
           [](Report& r) { board(r).mig_instances.emplace_back(); }},
          {"compat-driver",
           "info: ", [](Report& r) { r.driver->library->path = "/usr/local/cuda/compat/libcuda.so.1"; },
           [](Report& r) { r.failures.emplace_back(); }},
          {"mps-active", "pipe in /tmp/mps",
           [](Report& r) { r.driver->mps = Mps{.pipe_directory = "/tmp/mps"}; },
           [](Report& r) { r.driver->mps->other_user = true; }},
      });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
