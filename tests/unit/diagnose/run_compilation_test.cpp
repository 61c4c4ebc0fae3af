#include "run_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

Compilation& compilation_of(Report& report) { return start_of(report).compilations.front(); }
FrameworkCache& framework_cache_of(Report& report) { return profile_of(report).caches.front(); }

void compile_ptx(Report& report) {
  start_of(report).compilations = {{.call = "cuModuleLoadData", .count = 1, .time = Seconds(3)}};
}

void compile_ptx_of_file(Report& report) {
  compile_ptx(report);
  compilation_of(report).source = "/app/k.so";
  report.files = {jit_file()};
}

void compile_nothing(Report& report) {
  start_of(report).compilations.clear();
  profile_of(report).causes.clear();
}

void compile_with_torch(Report& report) {
  add_compiler(report, FrameworkId::torch_compile, "Inductor", Seconds(12));
  add_compiler(report, FrameworkId::torch_compile, "Dynamo", Seconds(4));
  profile_of(report).causes.front().detail = "app.py:20";
}

void miss_inductor_cache(Report& report) {
  profile_of(report).caches = {{.name = "Inductor",
                                .directory = "/tmp/inductor",
                                .new_entries = 212,
                                .time = Seconds(12),
                                .settings = {"TORCHINDUCTOR_CACHE_DIR=/cache/inductor"},
                                .id = cuda::CacheId::inductor}};
}

void hit_framework_cache(Report& report) {
  framework_cache_of(report).outcome = CacheOutcome::hit;
  framework_cache_of(report).storage.reset();
}

TEST(RunRules, AHealthyStartHasNoFinding) { EXPECT_EQ(run_verdicts(unchanged), Strings{}); }

TEST(RunRules, PtxJitNamesItsSource) {
  expect_run_rule("ptx-jit", {"k.so", "3.00 s, inside cuModuleLoadData (measured)"}, compile_ptx_of_file,
                  compile_nothing);
  expect_run_rule("ptx-jit", {"made or read at run time", "cubin"}, compile_ptx, compile_nothing);
  expect_run_rule("ptx-jit", {"one of 2 loaded files", "/a.so and /b.so"},
                  both(compile_ptx,
                       [](Report& r) {
                         compilation_of(r).candidates = {"/a.so", "/b.so"};
                       }),
                  compile_nothing);
  expect_run_rule("ptx-jit", {"is compiling PTX", "(sampled)", "only the part that was watched"},
                  both(compile_ptx,
                       [](Report& r) {
                         profile_of(r).attached = true;
                         compilation_of(r).count = 0;
                       }),
                  compile_nothing);
}

TEST(RunRules, PtxJitIsAnErrorFromOneSecond) {
  const auto taking = [](Millis time) {
    return both(compile_ptx_of_file, [=](Report& r) { compilation_of(r).time = time; });
  };
  EXPECT_EQ(run_verdicts(taking(Millis(1000))), Strings{"error[ptx-jit] /app/k.so"});
  EXPECT_EQ(run_verdicts(taking(Millis(999))), Strings{"warning[ptx-jit] /app/k.so"});
  EXPECT_EQ(run_verdicts(taking(Millis(99))), Strings{"info[ptx-jit] /app/k.so"});
}

TEST(RunRules, PtxJitSaysWhetherTheNextStartPays) {
  const auto start_again = [](Report& r) { r.run->starts.push_back(start_of(r)); };
  const auto expect = [](const std::string& phrase, const Edit& edit) {
    expect_run_rule("ptx-jit", {phrase}, both(compile_ptx, edit), compile_nothing);
  };
  expect("probably compile again", unchanged);
  expect("wrote 2 entries", [](Report& r) { start_of(r).cache_stores = 2; });
  expect("the cost of a first start", [](Report& r) { r.run->cold = true; });
  expect("next start hit the cache", start_again);
  expect("compiled again: 3.00 s",
         both([](Report& r) { add_share(r, Phase::ptx_jit, Seconds(3)); }, start_again));
}

TEST(RunRules, TracedCompilers) {
  const auto compile = [](Millis time) {
    return [=](Report& r) {
      start_of(r).compilations = {
          {.kind = Compilation::Kind::library, .source = "NVRTC", .count = 3, .time = time / 2},
          {.kind = Compilation::Kind::child, .source = "ptxas", .count = 2, .time = time / 2}};
      start_of(r).launches.count = 1;
      add_compiler(r, FrameworkId::nvrtc, "NVRTC", time / 2);
      add_compiler(r, FrameworkId::compiler_programs, "ptxas", time / 2);
      add_share(r, Phase::gpu_work, Millis(300));
    };
  };
  expect_run_rule("runtime-compile", {"NVRTC and ptxas", "2.00 s in 3 calls", "2 processes", "300 ms"},
                  compile(Seconds(4)), compile_nothing);
  EXPECT_EQ(run_verdicts(compile(Millis(400))), Strings{"warning[runtime-compile] NVRTC"});
  EXPECT_EQ(run_verdicts(compile(Millis(200))), Strings{"info[runtime-compile] NVRTC"});
}

TEST(RunRules, ACompilerIsNotGivenTheTimeOfOthers) {
  const auto beside_ptxas = [](FrameworkId framework, Millis time) {
    return [=](Report& r) {
      start_of(r).compilations = {
          {.kind = Compilation::Kind::child, .source = "ptxas", .count = 888, .time = Seconds(13)}};
      add_compiler(r, FrameworkId::compiler_programs, "ptxas", Seconds(13));
      add_compiler(r, framework, "stage", time);
    };
  };
  const auto expect = [](const std::string& title, const Edit& edit) {
    expect_run_rule("runtime-compile", {title, "ptxas: 13.0 s in 888 processes"}, edit, compile_nothing);
  };
  expect("18.0 s went to compiling with ptxas and JAX", beside_ptxas(FrameworkId::jax, Seconds(5)));
  expect("ptxas compiled for 13.1 s", beside_ptxas(FrameworkId::triton, Millis(100)));
}

TEST(RunRules, AFrameworkThatDoesLittleButCallOneCompilerGoesByThatName) {
  const auto cupy_takes = [](Millis time) {
    return [=](Report& r) {
      start_of(r).compilations = {
          {.kind = Compilation::Kind::library, .source = "NVRTC", .count = 4, .time = Seconds(2)}};
      add_compiler(r, FrameworkId::cupy, "NVRTC", Seconds(2));
      add_compiler(r, FrameworkId::cupy, "CuPy", time);
    };
  };
  EXPECT_EQ(run_verdicts(cupy_takes(Millis(10))), Strings{"warning[runtime-compile] NVRTC"});
  EXPECT_EQ(run_verdicts(cupy_takes(Seconds(3))), Strings{"warning[runtime-compile] CuPy"});
}

TEST(RunRules, TheBudgetForCompilingCoversWhatTheFindingReports) {
  const auto allow = [](Millis limit) {
    return [=](Report& r) { r.gate.budgets = {{Phase::runtime_compile, limit}}; };
  };
  EXPECT_EQ(diagnosed(healthy_run(), compile_with_torch).findings.at(0).time, Seconds(16));
  expect_run_rule("over-budget", {"16.0 s"}, both(compile_with_torch, allow(Seconds(15))),
                  allow(Seconds(16)));
}

TEST(RunRules, CompilationInsideTheProcess) {
  expect_run_rule(
      "runtime-compile",
      {"warning: torch.compile compiled for 16.0 s", "Inductor 12.0 s and Dynamo 4.00 s", "app.py:20"},
      compile_with_torch, compile_nothing);
  expect_run_rule("runtime-compile", {"caches hit"},
                  both(compile_with_torch, both(miss_inductor_cache, hit_framework_cache)), compile_nothing);
  const std::map<FrameworkId, std::string> remedies{{FrameworkId::julia, "PrecompileTools"},
                                                    {FrameworkId::cuda_graphs, "fewer graphs"},
                                                    {FrameworkId::cudnn, "benchmark mode"}};
  for (const auto& row : remedies) {
    expect_run_rule(
        "runtime-compile", {"compiled for 13.0 s", row.second},
        [&](Report& r) { add_compiler(r, row.first, "stage", Seconds(13)); },
        [](Report& r) { start_of(r).shares.front().total = Millis(99); });
  }
}

TEST(RunRules, FrameworkCaches) {
  const auto expect = [](const Strings& phrases, const Edit& edit) {
    expect_run_rule("framework-cache", phrases, both(miss_inductor_cache, edit), hit_framework_cache);
  };
  expect(
      {"info: the Inductor cache was empty", "gained 212", "export TORCHINDUCTOR_CACHE_DIR=/cache/inductor"},
      unchanged);
  expect({"missed", "had 7 entries"}, [](Report& r) { framework_cache_of(r).old_entries = 7; });
  expect({"missed in part"}, [](Report& r) { framework_cache_of(r).outcome = CacheOutcome::partial; });
  expect({"warning:", "deleted with the container"},
         [](Report& r) { framework_cache_of(r).ephemeral = true; });
  expect({"warning:", "cannot be written"}, [](Report& r) { framework_cache_of(r).writable = false; });
  expect({"--cold gave it an empty one"}, [](Report& r) { framework_cache_of(r).emptied = true; });
  expect({"warning:", "is off"}, [](Report& r) {
    framework_cache_of(r).outcome = CacheOutcome::off;
    framework_cache_of(r).directory.reset();
  });
  expect({"a compiler wrote to"}, [](Report& r) {
    framework_cache_of(r).id.reset();
    framework_cache_of(r).settings.clear();
  });
  expect({"warning:", "network file system", "(nfs4) at /home"}, [](Report& r) {
    framework_cache_of(r).outcome = CacheOutcome::hit;
    framework_cache_of(r).storage = Storage{"/home", "nfs4", true};
  });
  expect_run_rule("framework-cache", {"/tmp/inductor"}, miss_inductor_cache,
                  [](Report& r) { framework_cache_of(r).time = Millis(99); });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
