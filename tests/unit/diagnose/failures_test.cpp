#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

using cuda::ErrorCode;

Failure& failure(Report& report) { return report.failures.front(); }

/// A report in which cuInit failed with an error that no rule knows.
Report failed_init() {
  Report report = healthy(Command::init);
  report.gpus.clear();
  report.failures = {{.phase = Phase::driver_init, .code = ErrorCode{999}, .detail = "the detail"}};
  return report;
}

Edit with_code(ErrorCode code) {
  return [=](Report& r) { failure(r).code = code; };
}

Edit of_kind(Failure::Kind kind) {
  return [=](Report& r) {
    failure(r).kind = kind;
    failure(r).code.reset();
  };
}

Edit with_library(const char* path) {
  return [=](Report& r) { r.driver->library->path = path; };
}

TEST(FailureRules, ByKind) {
  using Kind = Failure::Kind;
  expect_rules(
      failed_init(),
      {
          {"cuda-error", "In driver_init: the detail.", unchanged, with_code(ErrorCode::no_device)},
          {"worker-crashed", "crashed in driver init", of_kind(Kind::crash), of_kind(Kind::hang)},
          {"worker-hung", "took 5.0 ms",
           [](Report& r) {
             of_kind(Kind::hang)(r);
             failure(r).earlier_phases = {{.name = Phase::driver_load, .first = Millis(5)}};
           },
           of_kind(Kind::crash)},
          {"wrong-result", "gave a wrong result", of_kind(Kind::wrong_result), of_kind(Kind::cuda_error)},
      });
}

TEST(FailureRules, TheWrongLibrary) {
  expect_rules(failed_init(),
               {
                   {"no-driver", "This is a docker container.",
                    [](Report& r) {
                      r.failures = {{.kind = Failure::Kind::load_error, .phase = Phase::driver_load}};
                      r.host->container = "docker";
                    },
                    [](Report& r) { failure(r).phase = Phase::cuda_malloc_bare; }},
                   {"stub-driver", "The loader chose /usr/lib", with_code(ErrorCode::stub_library),
                    with_code(ErrorCode::no_device)},
                   {"wsl-wrong-driver", "under WSL", [](Report& r) { r.host->wsl = true; },
                    with_library("/usr/lib/wsl/lib/libcuda.so.1")},
                   {"compat-driver", "error: ",
                    [](Report& r) {
                      failure(r).code = ErrorCode::system_driver_mismatch;
                      with_library("/compat/libcuda.so.1")(r);
                    },
                    with_library("/lib/libcuda.so.1")},
                   {"driver-mismatch", "does not match", with_code(ErrorCode::system_driver_mismatch),
                    with_code(ErrorCode::compat_not_supported_on_device)},
                   {"driver-mismatch", "module is version 570.2",
                    [](Report& r) { r.driver->kernel_module_version = "570.2"; },
                    with_library("/compat/libcuda.so.1")},
               });
}

TEST(FailureRules, ABlockedMachine) {
  Report no_device = failed_init();
  failure(no_device).code = ErrorCode::no_device;
  expect_rules(
      no_device,
      {
          {"no-gpu", "hides every GPU", [](Report& r) { r.environment["CUDA_VISIBLE_DEVICES"] = ""; },
           [](Report& r) { board(r).mig_enabled = true; }},
          {"no-gpu", "is '7'", [](Report& r) { r.environment["CUDA_VISIBLE_DEVICES"] = "7"; },
           with_code(ErrorCode::out_of_memory)},
          {"no-gpu", "no /dev/nvidia* file", [](Report& r) { r.driver = Driver(); },
           with_code(ErrorCode::stub_library)},
          {"mig-no-instance", "error: MIG is on", [](Report& r) { board(r).mig_enabled = true; },
           [](Report& r) { r.driver->boards.emplace_back(); }},
      });
  expect_rules(failed_init(), {
                                  {"no-gpu", "cannot open /dev/nvidia0",
                                   [](Report& r) { r.driver->inaccessible_nodes = {"/dev/nvidia0"}; },
                                   [](Report& r) { failure(r).phase = Phase::context_create; }},
                                  {"fabric-not-ready", "1 GPU outside the fabric",
                                   [](Report& r) {
                                     failure(r).code = ErrorCode::system_not_ready;
                                     board(r).fabric_ready = false;
                                   },
                                   with_code(ErrorCode::no_device)},
                                  {"mps-unavailable", "does not serve",
                                   with_code(ErrorCode::mps_connection_failed), with_code(ErrorCode{811})},
                                  {"mps-unavailable", "belongs to another user",
                                   [](Report& r) {
                                     of_kind(Failure::Kind::hang)(r);
                                     r.driver->mps = Mps{.other_user = true};
                                   },
                                   [](Report& r) { r.driver->mps->other_user = false; }},
                                  {"uvm-fault", "HMM allowed",
                                   [](Report& r) {
                                     failure(r).code = ErrorCode::not_initialized;
                                     r.driver->uvm_hmm = true;
                                   },
                                   [](Report& r) { r.driver->boards.clear(); }},
                              });
}

TEST(FailureRules, OnOneGpu) {
  Report base = healthy(Command::init);
  base.failures = {{.gpu = 0, .phase = Phase::context_create}};
  expect_rules(base, {
                         {"jit-compiler-missing", "libnvidia-ptxjitcompiler",
                          with_code(ErrorCode::jit_compiler_not_found), with_code(ErrorCode::invalid_ptx)},
                         {"ptx-too-new", "the PTX of GPU 0", with_code(ErrorCode::unsupported_ptx_version),
                          with_code(ErrorCode::invalid_ptx)},
                         {"runtime-too-new", "supports CUDA 13.0",
                          [](Report& r) {
                            failure(r).code = ErrorCode::insufficient_driver;
                            failure(r).phase = Phase::cuda_malloc_bare;
                          },
                          [](Report& r) { failure(r).phase = Phase::first_launch; }},
                         {"gpu-busy", "error: GPU 0 is taken: it has no memory",
                          [](Report& r) {
                            failure(r).code = ErrorCode::out_of_memory;
                            board(r).process_count = 1;
                          },
                          [](Report& r) { board(r).process_count = 0; }},
                         {"gpu-busy", "allows no further process",
                          [](Report& r) {
                            failure(r).code = ErrorCode::device_unavailable;
                            board(r).process_count = 1;
                          },
                          [](Report& r) { failure(r).phase = Phase::first_launch; }},
                     });
}

TEST(FailureRules, EqualFailuresAreOneFinding) {
  const Report report = diagnosed(failed_init(), [](Report& r) { r.failures.push_back(failure(r)); });
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings.front().evidence.size(), 2U);
  EXPECT_EQ(report.summary, "Nothing could be measured: driver failed in driver init.");
}

TEST(FailureRules, UnreadableInput) {
  expect_rules(empty_scan(), {
                                 {"unreadable-input", "cannot read a.so\ntruncated",
                                  [](Report& r) {
                                    r.unreadable = {{"a.so", "truncated"}};
                                  },
                                  [](Report& r) { r.unreadable.clear(); }},
                             });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
