// Who waits for whom: each kind of edge, and the twin in which it must not be followed.
#include "analysed.hpp"

namespace gpuprobe::analyse {
namespace {

const std::vector<Frame> importing_torch{script_line(1), importing("torch")};

/// A parent in `wait` for 2 s, with a child that sleeps (process 1) and one that imports (process 2).
RecordingBuilder parent_of_two(const Wait& wait) {
  RecordingBuilder built(2000);
  built.block(0, 0, wait, {script_line(3)});
  built.block(built.add_process(0, python_program, 0, 2000), 0, {WaitedFor::sleep}, {script_line(8)});
  built.run(built.add_process(0, python_program, 0, 2000), 0, importing_torch);
  return built;
}

TEST(Edges, AWaitForOneChildLeadsToThatChild) {
  const Profile profile = profile_of(parent_of_two({.kind = WaitedFor::child, .pid = first_pid + 1}));
  EXPECT_EQ(cause_times(profile), (Times{{"sleeping: app.py:8", 2000}}));
  EXPECT_EQ(profile.guessed, Millis{});
}

TEST(Edges, AWaitForAnyChildLeadsToTheBusiest) {
  EXPECT_EQ(cause_times(profile_of(parent_of_two({WaitedFor::child}))), (Times{{"imports: torch", 2000}}));
}

TEST(Edges, APipeLeadsToWhoeverHasItOpen) {
  RecordingBuilder built = parent_of_two({.kind = WaitedFor::pipe, .channels = {"pipe:[7]"}});
  built.recording.processes[1].channels = {{"pipe:[7]", {Millis(0), Millis(1500)}}};
  const Profile profile = profile_of(built);
  EXPECT_EQ(cause_times(profile), (Times{{"sleeping: app.py:8", 1500}, {"imports: torch", 500}}));
  EXPECT_EQ(profile.guessed, Millis(500));
}

TEST(Edges, APipeThatACompilerInheritedLeadsThroughItsParent) {
  RecordingBuilder built(1000);
  built.block(0, 0, {.kind = WaitedFor::pipe, .channels = {"pipe:[7]"}}, {script_line(3)});
  const std::size_t worker = built.add_process(0, python_program, 0, 1000);
  built.block(worker, 0, {WaitedFor::child}, {package_frame("triton/compiler/compiler.py", "compile")});
  const std::size_t ptxas = built.add_process(static_cast<int>(worker), "/usr/bin/ptxas", 0, 1000);
  built.run(ptxas, 0, {});
  for (const std::size_t holder : {worker, ptxas}) {
    built.recording.processes[holder].channels = {{"pipe:[7]", {Millis(0), Millis(1000)}}};
  }
  EXPECT_EQ(cause_times(profile_of(built)), (Times{{"Triton: ptxas", 1000}}));
}

TEST(Edges, ALockLeadsToItsHolderWithinTheCommand) {
  const auto held_by = [](int pid) {
    return cause_times(profile_of(parent_of_two({WaitedFor::lock, "/c/lock", "python", pid})));
  };
  EXPECT_EQ(held_by(first_pid + 2), (Times{{"imports: torch", 2000}}));
  EXPECT_EQ(held_by(7), (Times{{"locks: /c/lock", 2000}}));
}

TEST(Edges, ACycleEnds) {
  RecordingBuilder built(1000);
  const std::size_t child = built.add_process(0, python_program, 0, 1000);
  for (const std::size_t process : {std::size_t{0}, child}) {
    built.block(process, 0, {.kind = WaitedFor::pipe, .channels = {"pipe:[7]"}}, {script_line(3)});
    built.recording.processes[process].channels = {{"pipe:[7]", {Millis(0), Millis(1000)}}};
  }
  EXPECT_EQ(cause_times(profile_of(built)), (Times{{"waiting: app.py:3", 1000}}));
}

TEST(Edges, AnEventLoopsConnectionGivesWayToAThreadThatWorks) {
  const auto with_thread = [](bool event_loop) {
    RecordingBuilder built(2000);
    built.block(0, 0, {.kind = WaitedFor::peer, .object = "db:5432", .event_loop = event_loop},
                {script_line(3)});
    built.recording.processes[0].threads.push_back(
        {999, {{.python = built.stack(importing_torch)}, {.at = Millis(1500), .state = ThreadState::ended}}});
    return cause_times(profile_of(built));
  };
  EXPECT_EQ(with_thread(true), (Times{{"imports: torch", 1500}, {"network: db:5432", 500}}));
  EXPECT_EQ(with_thread(false), (Times{{"network: db:5432", 2000}}));
}

TEST(Loops, AParentThatSpinsWaitsAndOneThatYieldsNowAndThenWorks) {
  const auto yielding = [](std::uint64_t tries, Millis cpu = Millis(2000)) {
    RecordingBuilder built(2000);
    built.run(0, 0, {script_line(3)}).cpu = cpu;
    built.loop(0, WaitedFor::spin, "", 0, 2000).tries = tries;
    built.run(built.add_process(0, python_program, 0, 2000), 0, importing_torch);
    return cause_times(profile_of(built));
  };
  EXPECT_EQ(yielding(1'000'000), (Times{{"imports: torch", 2000}}));
  EXPECT_EQ(yielding(400), (Times{{"functions: app.py:3", 2000}}));
  // On a busy machine, each yield gives the core away.
  EXPECT_EQ(yielding(200, Millis(8)), (Times{{"imports: torch", 2000}}));
  EXPECT_EQ(yielding(200, Millis(300)), (Times{{"functions: app.py:3", 2000}}));
}

TEST(Loops, ASleepInARetryLoopIsAWaitForWhatItTries) {
  const auto retrying = [](const std::vector<std::pair<WaitedFor, std::string>>& tried,
                           std::uint32_t sleeps) {
    RecordingBuilder built(3000);
    built.block(0, 0, {WaitedFor::sleep}, {script_line(3)}).sleeps = sleeps;
    for (const auto& [kind, object] : tried) {
      built.loop(0, kind, object, 0, 2900);
    }
    return cause_times(profile_of(built));
  };
  EXPECT_EQ(retrying({{WaitedFor::name_lookup, "node-a"}}, 30), (Times{{"network: node-a", 3000}}));
  EXPECT_EQ(retrying({{WaitedFor::name_lookup, "node-a"}, {WaitedFor::peer, "10.0.0.1:80"}}, 30),
            (Times{{"network: 10.0.0.1:80", 3000}}));
  EXPECT_EQ(retrying({{WaitedFor::lock, "/c/model"}}, 30), (Times{{"locks: /c/model", 3000}}));
  EXPECT_EQ(retrying({{WaitedFor::peer, "10.0.0.1:80"}}, 1), (Times{{"sleeping: app.py:3", 3000}}));
}

TEST(Loops, AShellsSleepIsItsPause) {
  RecordingBuilder built(2000, "/bin/sh");
  built.block(0, 0, {WaitedFor::child});
  built.loop(0, WaitedFor::path, "/run/go", 0, 1900);
  built.block(built.add_process(0, "/bin/sleep", 0, 2000), 0, {WaitedFor::sleep});
  EXPECT_EQ(cause_times(profile_of(built)), (Times{{"sleeping: /run/go", 2000}}));
}

/// Ranks 0 to 2 poll a file for 3 s. Rank 3 is left to the caller.
RecordingBuilder ranks_that_poll() {
  RecordingBuilder built(3000);
  built.block(0, 0, {.kind = WaitedFor::child, .pid = first_pid + 1}, {script_line(1)});
  for (int rank = 0; rank < 4; ++rank) {
    const std::size_t process = built.add_process(0, python_program, 0, 3000);
    built.recording.processes[process].environment = {{"RANK", std::to_string(rank)}};
    if (rank != 3) {
      built.block(process, 0, {WaitedFor::sleep}, {script_line(5)}).sleeps = 30;
      built.loop(process, WaitedFor::path, "/data/done", 0, 2900);
    }
  }
  return built;
}

TEST(Loops, RanksThatPollAFileWaitForTheRankThatDoesNot) {
  RecordingBuilder built = ranks_that_poll();
  built.block(4, 0, {WaitedFor::sleep}, {script_line(9)}).sleeps = 1;
  const Profile profile = profile_of(built);
  EXPECT_EQ(lateness_of(profile), (Times{{"rank 3", 3000}}));
  EXPECT_EQ(cause_times(profile), (Times{{"sleeping: app.py:9", 3000}}));
}

TEST(Loops, RanksThatPollForADeadRankAreNotLate) {
  RecordingBuilder built = ranks_that_poll();
  built.recording.processes[4].end = Millis(1);
  built.recording.processes[4].exit = Exit{.signal = 9};
  const Profile profile = profile_of(built);
  EXPECT_EQ(lateness_of(profile), Times{});
  EXPECT_EQ(cause_times(profile), (Times{{"sleeping: /data/done", 3000}}));
}

TEST(Ranks, ALauncherThatSleepsInARendezvousWaitsForTheOthers) {
  RecordingBuilder built(2000);
  built.block(
      0, 0, {WaitedFor::sleep},
      {package_frame("torch/distributed/run.py", "main"),
       package_frame("torch/distributed/elastic/rendezvous/dynamic_rendezvous.py", "next_rendezvous")});
  EXPECT_EQ(cause_times(profile_of(built)), (Times{{"other ranks: next_rendezvous", 2000}}));
}

TEST(Ranks, ALoneRankInABarrierWaitsForTheOthers) {
  const auto in_barrier = [](const std::string& size) {
    RecordingBuilder built(2000);
    built.recording.processes[0].environment = {{"RANK", "0"}, {"WORLD_SIZE", size}};
    built.run(0, 0, {script_line(9), package_frame("torch/distributed/distributed_c10d.py", "barrier")});
    return cause_times(profile_of(built));
  };
  EXPECT_EQ(in_barrier("16"), (Times{{"other ranks: barrier", 2000}}));
  EXPECT_EQ(in_barrier("1"), (Times{{"functions: barrier at app.py:9", 2000}}));
}

}  // namespace
}  // namespace gpuprobe::analyse
