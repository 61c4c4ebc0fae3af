#include "gpuprobe/record/procfs.hpp"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gpuprobe::record {
namespace {

TEST(Procfs, ABlockedCallHasItsArguments) {
  const BlockedCall call =
      parse_blocked_call("7 0x10 0x2 0xffffffffffffffff 0x0 0x0 0x6 0x7ffd00 0x7f01").value();
  EXPECT_EQ(call.number, 7);
  EXPECT_EQ(call.arguments, (std::array<std::uint64_t, 6>{16, 2, UINT64_MAX, 0, 0, 6}));
  EXPECT_EQ(call.stack_pointer, 0x7ffd00U);
  EXPECT_EQ(call.program_counter, 0x7f01U);
}

TEST(Procfs, APageFaultHasOnlyItsPlace) {
  const BlockedCall call = parse_blocked_call("-1 0x7ffd00 0x7f01").value();
  EXPECT_EQ(call.number, -1);
  EXPECT_EQ(call.arguments[0], 0U);
  EXPECT_EQ(call.program_counter, 0x7f01U);
  EXPECT_FALSE(parse_blocked_call("running"));
  EXPECT_FALSE(parse_blocked_call(""));
}

TEST(Procfs, KeyedNumbers) {
  constexpr std::string_view text = "pos:\t4096\nRss:     12 kB\nempty:";
  EXPECT_EQ(keyed_number(text, "pos:"), 4096U);
  EXPECT_EQ(keyed_number(text, "Rss:"), 12U);
  EXPECT_EQ(keyed_number(text, "empty:"), 0U);
  EXPECT_EQ(keyed_number(text, "absent:"), 0U);
}

TEST(Procfs, AProcessThatHasCalledExitIsExiting) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::_exit(0);
  }
  siginfo_t ending{};
  ASSERT_EQ(::waitid(P_PID, static_cast<id_t>(child), &ending, WEXITED | WNOWAIT), 0);
  EXPECT_TRUE(status_of(child).value().exiting);
  EXPECT_FALSE(status_of(::getpid()).value().exiting);
  ::waitpid(child, nullptr, 0);
}

TEST(Procfs, AProgramsNameCannotShiftItsStatus) {
  const std::string name = read_proc(::getpid(), "comm").value();
  ASSERT_EQ(::prctl(PR_SET_NAME, "a) Z 1 (b"), 0);
  const auto status = status_of(::getpid());
  ::prctl(PR_SET_NAME, name.c_str());
  EXPECT_EQ(status.value().parent, ::getppid());
  EXPECT_EQ(status.value().state, 'R');
  EXPECT_FALSE(status_of(-1));
}

TEST(Procfs, AZombieWithThreadsLeftHasNotEnded) {
  EXPECT_TRUE((ProcessStatus{.state = 'Z', .threads = 1}.has_ended()));
  EXPECT_FALSE((ProcessStatus{.state = 'Z', .threads = 2}.has_ended()));
}

}  // namespace
}  // namespace gpuprobe::record
