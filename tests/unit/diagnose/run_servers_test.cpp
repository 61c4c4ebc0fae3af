#include "run_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

using cuda::CacheId;
using cuda::SettingId;

/// The lines to paste, of all findings.
Strings lines_to_paste(const Edit& edit) {
  Strings lines;
  for (const Finding& finding : diagnosed(healthy_run(), edit).findings) {
    append(lines, finding.commands);
  }
  return lines;
}

Edit vllm_setting(SettingId id, Millis time, const std::optional<std::string>& skipped = std::nullopt) {
  return [=](Report& report) {
    profile_of(report).server = FrameworkId::vllm;
    profile_of(report).remedies = {{id, time, skipped}};
  };
}

Edit worker_imports_again(const std::string& name) {
  return [=](Report& report) {
    profile_of(report).lanes = {
        {.name = name, .delay = Seconds(9), .imports = Seconds(8), .repeats_imports = true}};
  };
}

void no_lanes(Report& report) { profile_of(report).lanes.clear(); }
void no_caches(Report& report) { profile_of(report).caches.clear(); }

Edit with_cache(const FrameworkCache& cache) {
  return [=](Report& report) { profile_of(report).caches.push_back(cache); };
}

TEST(ServerRules, AFreeSettingIsPrintedUntilItIsMade) {
  expect_run_rule("server-setting", {"export VLLM_WORKER_MULTIPROC_METHOD=fork"},
                  vllm_setting(SettingId::vllm_fork, Seconds(1)),
                  vllm_setting(SettingId::vllm_fork, Seconds(1), "it is set already"));
}

TEST(ServerRules, OneWithACostIsNotAmongTheLinesToPaste) {
  const Edit eager = vllm_setting(SettingId::vllm_eager, Seconds(6));
  expect_run_rule("server-setting", {"--enforce-eager", "Cost: throughput falls"}, eager,
                  vllm_setting(SettingId::vllm_eager, Millis(400)));
  EXPECT_EQ(lines_to_paste(eager), Strings{});
  const Edit plan = vllm_setting(SettingId::vllm_startup_plan, Seconds(6));
  expect_run_rule("server-setting",
                  {"set VLLM_ENABLE_STARTUP_PLAN=1", "ignores a new --gpu-memory-utilization"}, plan,
                  vllm_setting(SettingId::vllm_startup_plan, Millis(400)));
  EXPECT_EQ(lines_to_paste(plan), Strings{});
}

TEST(ServerRules, OnlyTheServersOwnSettingForksItsWorkers) {
  const Edit engine = worker_imports_again("EngineCore");
  EXPECT_EQ(lines_to_paste(both(engine, vllm_setting(SettingId::vllm_fork, Seconds(7)))),
            Strings{"export VLLM_WORKER_MULTIPROC_METHOD=fork"});
  const Edit unsafe = both(engine, vllm_setting(SettingId::vllm_fork, Seconds(7), "the parent used CUDA"));
  expect_run_rule("repeated-imports", {"not an option here: the parent used CUDA"}, unsafe, no_lanes);
  EXPECT_EQ(lines_to_paste(unsafe), Strings{});
  expect_run_rule(
      "repeated-imports", {"SGLang has no setting"},
      both(worker_imports_again("scheduler"), [](Report& r) { profile_of(r).server = FrameworkId::sglang; }),
      no_lanes);
}

TEST(CacheRules, AVariableThatIsSetIsNotAskedForAgain) {
  const Edit placed = with_cache({.name = "vLLM",
                                  .directory = "/data/v",
                                  .time = Seconds(9),
                                  .ephemeral = true,
                                  .id = CacheId::vllm,
                                  .placed = true});
  expect_run_rule("framework-cache", {"VLLM_CACHE_ROOT is set", "Mount a volume at /data/v"}, placed,
                  no_caches);
  EXPECT_EQ(lines_to_paste(placed), Strings{});
}

TEST(CacheRules, AFilledCacheThatMissedSaysWhatItsKeyIncludes) {
  const auto remedy_with = [](CacheId id, std::uint64_t old_entries, std::uint64_t new_entries) {
    const Edit missed = with_cache({.directory = "/data/v",
                                    .old_entries = old_entries,
                                    .new_entries = new_entries,
                                    .time = Seconds(9),
                                    .id = id,
                                    .placed = true});
    return diagnosed(healthy_run(), missed).findings.at(0).remedy;
  };
  const char* advice = "Keep those the same";
  EXPECT_TRUE(remedy_with(CacheId::vllm, 36, 35).starts_with(advice));
  EXPECT_FALSE(contains(remedy_with(CacheId::vllm, 0, 35), advice));
  EXPECT_FALSE(contains(remedy_with(CacheId::vllm, 36, 0), advice));
  EXPECT_FALSE(contains(remedy_with(CacheId::cupy, 36, 35), advice));
}

TEST(CacheRules, TritonMissesAgainAfterVllmHasMovedIt) {
  const Edit triton = with_cache({.name = "Triton",
                                  .directory = "/v/a/triton/0",
                                  .new_entries = 40,
                                  .time = Seconds(9),
                                  .id = CacheId::triton});
  expect_run_rule("framework-cache", {"warning:", "misses again"},
                  both(triton, with_cache({.name = "vLLM", .directory = "/v", .id = CacheId::vllm})),
                  no_caches);
  expect_run_rule("framework-cache", {"info:", "The next start on this machine finds it"}, triton, no_caches);
}

TEST(CacheRules, JaxBelongsOnASharedFileSystem) {
  const auto on_nfs = [](CacheId id) {
    return [=](Report& report) {
      profile_of(report).caches = {{.directory = "/nfs/c",
                                    .outcome = CacheOutcome::hit,
                                    .storage = Storage{"/nfs", "nfs4", true},
                                    .id = id,
                                    .placed = true}};
    };
  };
  expect_run_rule("framework-cache", {"network file system", "export TRITON_CACHE_DIR="},
                  on_nfs(CacheId::triton), on_nfs(CacheId::jax));
}

TEST(CacheRules, NumbaNeedsACodeChange) {
  const Edit off = with_cache({.name = "Numba",
                               .outcome = CacheOutcome::off,
                               .time = Seconds(9),
                               .settings = {"NUMBA_CACHE_DIR=/cache/numba"},
                               .id = CacheId::numba});
  expect_run_rule("framework-cache", {"Add cache=True"}, off, no_caches);
  EXPECT_EQ(lines_to_paste(off), Strings{});
}

TEST(CacheRules, ColdSaysWhichCacheItCouldNotEmpty) {
  const Edit warm = with_cache({.name = "Inductor",
                                .directory = "/real",
                                .outcome = CacheOutcome::hit,
                                .old_entries = 3,
                                .id = CacheId::inductor,
                                .placed = true});
  expect_run_rule("framework-cache", {"warning:", "itself set TORCHINDUCTOR_CACHE_DIR to /real"},
                  both(warm, [](Report& r) { r.run->cold = true; }),
                  [](Report& r) { profile_of(r).caches.front().emptied = true; });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
