// The chain through several processes, and what could not be traced.
#include <set>

#include "analysed.hpp"

namespace gpuprobe::analyse {
namespace {

TEST(Chain, FollowsAChildOnlyWhileItIsWaitedFor) {
  RecordingBuilder built(5000);
  const std::size_t child = built.add_process(0, "/usr/bin/git", 500, 4000);
  built.run(0, 0, {script_line(2)});
  built.block(0, 1000, {WaitedFor::child}, {script_line(3)});
  built.run(0, 4000, {script_line(2)});
  built.run(child, 500, {});
  const Profile profile = profile_of(built);
  EXPECT_EQ(cause_times(profile), (Times{{"functions: app.py:2", 2000}, {"child processes: git", 3000}}));
  EXPECT_EQ(profile.waits.at(0).site, "app.py:3");
  EXPECT_EQ(profile.lanes.at(0).delay, Millis(2000));
  EXPECT_EQ(profile.lanes.at(1).name, "git");
  EXPECT_EQ(profile.lanes.at(1).delay, Millis(3000));
}

TEST(Chain, GoesThroughAShellIntoPython) {
  RecordingBuilder built(2000, "/bin/sh");
  built.block(0, 0, {WaitedFor::child});
  built.run(built.add_process(0, python_program, 0, 2000), 0, {script_line(1), importing("torch")});
  EXPECT_EQ(cause_times(profile_of(built)), (Times{{"imports: torch", 2000}}));
}

TEST(Chain, OnlyARealCompilerCompiles) {
  const auto waiting_for = [](const std::string& program) {
    RecordingBuilder built(2000);
    built.block(0, 0, {WaitedFor::child}, {script_line(3)});
    built.run(built.add_process(0, program, 0, 2000), 0, {});
    return start_of(built);
  };
  const Start compiler = waiting_for("/usr/bin/x86_64-linux-gnu-gcc-12");
  EXPECT_EQ(cause_times(*compiler.profile), (Times{{"compilers: gcc", 2000}}));
  EXPECT_EQ(share_times(compiler), (Times{{"runtime_compile", 2000}}));
  const Start proxy = waiting_for("/usr/bin/cc-proxy");
  EXPECT_EQ(cause_times(*proxy.profile), (Times{{"child processes: cc-proxy", 2000}}));
  EXPECT_TRUE(proxy.compilations.empty());
}

/// Four ranks import for 1 s and meet at a barrier at 4 s. Those in `sleepers` sleep up to then.
Profile ranks_with(const std::set<int>& sleepers) {
  RecordingBuilder built(4000);
  built.block(0, 0, {WaitedFor::sleep}, {script_line(1)});
  for (int rank = 0; rank < 4; ++rank) {
    const std::size_t process = built.add_process(0, python_program, 0, 4000);
    built.recording.processes[process].environment = {{"RANK", std::to_string(rank)}};
    built.run(process, 0, {script_line(1), importing("torch")});
    if (sleepers.contains(rank)) {
      built.block(process, 1000, {WaitedFor::sleep}, {script_line(8)});
    } else {
      built.block(process, 1000, {WaitedFor::connection},
                  {script_line(9), package_frame("torch/distributed/distributed_c10d.py", "barrier")});
    }
  }
  return profile_of(built);
}

TEST(Ranks, TheOneThatTheOthersWaitForIsLate) {
  const Profile profile = ranks_with({2});
  EXPECT_EQ(lateness_of(profile), (Times{{"rank 2", 3000}}));
  EXPECT_EQ(profile.lanes.at(3).late_in, "sleeping (app.py:8)");
  EXPECT_EQ(cause_times(profile), (Times{{"imports: torch", 1000}, {"sleeping: app.py:8", 3000}}));
}

TEST(Ranks, NoneIsLateIfAllDoTheSame) {
  EXPECT_EQ(lateness_of(ranks_with({0, 1, 2, 3})), Times{});
  EXPECT_EQ(lateness_of(ranks_with({})), Times{});
  EXPECT_EQ(time_of_kind(ranks_with({}), CauseKind::other_ranks), Millis(3000));
}

TEST(Workers, RepeatImportsOnlyIfTheParentHadThem) {
  const auto worker_importing = [](const std::string& package) {
    RecordingBuilder built(4000);
    built.run(0, 0, {script_line(1), importing("torch")});
    built.block(0, 2000, {WaitedFor::pipe}, {script_line(2)});
    const std::size_t worker = built.add_process(0, python_program, 2000, 4000);
    built.recording.processes[worker].executions[0].arguments = {"python", "--multiprocessing-fork"};
    built.run(worker, 2000, {script_line(1), importing(package)});
    return profile_of(built).lanes.at(worker);
  };
  EXPECT_EQ(worker_importing("torch").name, "spawned worker");
  EXPECT_EQ(worker_importing("torch").imports, Millis(2000));
  EXPECT_TRUE(worker_importing("torch").repeats_imports);
  EXPECT_FALSE(worker_importing("PIL").repeats_imports);
}

TEST(BlindSpots, AnUntracedChildIsOne) {
  RecordingBuilder built(1000);
  built.add_process(0, "/bin/static", 100, 110);
  EXPECT_EQ(start_of(built).blind_spots, Strings{});
  built.recording.programs.pop_back();
  built.recording.untraceable = {{"/bin/static", "it is statically linked"}};
  EXPECT_THAT(start_of(built).blind_spots,
              testing::ElementsAre(testing::ContainsRegex("/bin/static .*statically linked")));
}

TEST(BlindSpots, ABriefChildBesideTracedCudaCountsOnlyWithTheDriver) {
  RecordingBuilder built(1000);
  built.call(CallKind::init, "cuInit", 0, 50);
  const std::size_t child = built.add_process(0, "/bin/static", 100, 110);
  built.recording.programs.pop_back();
  EXPECT_EQ(start_of(built).blind_spots, Strings{});
  built.recording.processes[child].executions[0].loaded_driver = true;
  EXPECT_THAT(start_of(built).blind_spots, testing::ElementsAre(testing::HasSubstr("libcuda")));
}

TEST(BlindSpots, AChildThatGotNoCoreBeforeTheEndIsNone) {
  RecordingBuilder built(1000);
  const std::size_t child = built.add_process(0, "/bin/sleep", 700, 1000);
  built.recording.programs.pop_back();
  ThreadSample& sample = built.run(child, 700, {});
  sample.cpu = Millis(1);
  EXPECT_EQ(start_of(built).blind_spots, Strings{});
  sample.cpu = Millis(200);
  EXPECT_THAT(start_of(built).blind_spots, testing::ElementsAre(testing::HasSubstr("/bin/sleep")));
}

TEST(BlindSpots, AnUntracedChildThatSleepsUntilTheEndIsOne) {
  RecordingBuilder built(1000);
  const std::size_t child = built.add_process(0, "/bin/static", 700, 1000);
  built.recording.programs.pop_back();
  built.block(child, 700, {WaitedFor::sleep});
  EXPECT_THAT(start_of(built).blind_spots, testing::ElementsAre(testing::HasSubstr("/bin/static")));
}

TEST(BlindSpots, AMomentInTheDriverIsNone) {
  RecordingBuilder built(1000);
  built.run(0, 0, {}, {{"cuDriverGetVersion", "/lib/libcuda.so.1"}}).cpu = Millis(10);
  built.run(0, 10, {}, {{"main", "/bin/app"}});
  EXPECT_EQ(start_of(built).blind_spots, Strings{});
}

TEST(BlindSpots, AreCallsThatBypassTheTracer) {
  RecordingBuilder sampled(1000);
  sampled.run(0, 0, {}, {{"cuInit", "/lib/libcuda.so.1"}}).cpu = Millis(1000);
  EXPECT_THAT(start_of(sampled).blind_spots, testing::ElementsAre(testing::HasSubstr("bypassed")));
  RecordingBuilder linked(1000);
  linked.recording.programs[0].bypassing_objects = {"/lib/librust.so"};
  EXPECT_THAT(start_of(linked).blind_spots, testing::ElementsAre(testing::HasSubstr("/lib/librust.so")));
  RecordingBuilder unlisted(1000);
  unlisted.recording.limits = {{SamplingLimit::children}};
  EXPECT_THAT(start_of(unlisted).blind_spots, testing::ElementsAre(testing::HasSubstr("children")));
}

}  // namespace
}  // namespace gpuprobe::analyse
