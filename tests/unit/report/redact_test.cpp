#include "gpuprobe/report/redact.hpp"

#include <gmock/gmock.h>

namespace gpuprobe::report {
namespace {

Identity identity_of(const std::string& user) {
  return {.users = {user}, .homes = {"/data/" + user + "/"}, .hosts = {"node7.example.org"}};
}

Report report_with_paths(const Strings& paths) {
  Report report;
  for (const std::string& path : paths) {
    report.files.push_back({.path = path});
  }
  return report;
}

Strings paths_in(const Report& report) {
  Strings paths;
  for (const File& file : report.files) {
    paths.push_back(file.path);
  }
  return paths;
}

TEST(Redaction, MasksPathsAndKeepsThemDistinct) {
  const std::vector<std::pair<Strings, Strings>> cases{
      {{"/data/alice/k.so", "/data/alice2/k.so"}, {"~/k.so", "/data/alice2/k.so"}},
      {{"/scratch/alice/k.so", "alice_k.so"}, {"/scratch/<user>/k.so", "<user>_k.so"}},
      {{"/home/bob/k.so", "/home/eve/k.so", "/home/bob/j.so"},
       {"/home/<user>/k.so", "/home/<user2>/k.so", "/home/<user>/j.so"}},
      {{"ghp_Aaaaaaaaaaaaaaaa.so", "ghp_Bbbbbbbbbbbbbbbb.so"}, {"<secret>.so", "<secret2>.so"}},
      {{"/home/<user2>/k.so"}, {"/home/<user2>/k.so"}},
  };
  for (const auto& [paths, expected] : cases) {
    EXPECT_EQ(paths_in(redacted(report_with_paths(paths), identity_of("alice"))), expected);
  }
}

TEST(Redaction, TellsTwoHomesOfOneUserApart) {
  const Identity identity{.homes = {"/a", "/b", "/tmp"}};
  EXPECT_EQ(paths_in(redacted(report_with_paths({"/a/k.so", "/b/k.so", "/tmp/k.so"}), identity)),
            (Strings{"~/k.so", "<home2>/k.so", "/tmp/k.so"}));
}

TEST(Redaction, SeesAShortNameOnlyAsAFolder) {
  EXPECT_EQ(paths_in(redacted(report_with_paths({"/x/so/k.so"}), identity_of("so"))),
            Strings{"/x/<user>/k.so"});
}

TEST(Redaction, HashesHostsAndDevicesAndDropsOtherVariables) {
  Report report = report_with_paths({"/logs/node7/k.so"});
  report.host = Host{.name = "node7.example.org"};
  report.gpus.push_back({.uuid = "GPU-ab00cdcd-0000"});
  report.environment = {{"CUDA_VISIBLE_DEVICES", "GPU-AB00CDCD-0000"}, {"EDITOR", "vi"}};
  report.labels = {{"owner", "alice"}};
  const Report copy = redacted(report, identity_of("alice"));
  EXPECT_TRUE(copy.redacted);
  EXPECT_THAT(copy.host->name, testing::MatchesRegex("host-[0-9a-f]{8}"));
  EXPECT_EQ(copy.files[0].path, "/logs/" + copy.host->name + "/k.so");
  EXPECT_THAT(copy.gpus[0].uuid, testing::MatchesRegex("GPU-#[0-9a-f]{8}"));
  EXPECT_EQ(copy.environment, (Environment{{"CUDA_VISIBLE_DEVICES", copy.gpus[0].uuid}}));
  EXPECT_EQ(copy.labels, report.labels);
}

TEST(Redaction, MasksProseOnlyWhereItQuotesData) {
  struct Case {
    const char* user;
    const char* file;
    const char* sentence;
    const char* expected;
  };
  const std::vector<Case> cases{
      {"driver", "/x/driver/k.so", "The driver reads /x/driver/k.so.", "The driver reads /x/<user>/k.so."},
      {"build", "/data/build/k.so", "Use a build from /data/build.", "Use a build from ~."},
      {"arch", "k.so", "Add arch=compute_80.", "Add arch=compute_80."},
      {"alice", "/x/alice-ops.so", "alice-ops.so is slow", "<user>-ops.so is slow"},
      {"alice", "/x/alice", "alice has no code", "<user> has no code"},
      {"alice", "k.so", "Started with --name alice.", "Started with --name <user>."},
      {"alice", "k.so", "It ran 'greet alice'.", "It ran 'greet <user>'."},
      {"u123", "k.so", "It belongs to u123.", "It belongs to <user>."},
      {"alice", "k.so", "node7 is slow", "node7 is slow"},
  };
  for (const Case& one : cases) {
    Report report = report_with_paths({one.file});
    report.arguments = {"run", "greet alice", "--name", one.user};
    report.inputs = {one.user};
    report.labels = {{"node", "node7"}};
    report.summary = one.sentence;
    EXPECT_EQ(redacted(report, identity_of(one.user)).summary, one.expected);
  }
}

TEST(Redaction, LeavesShellLinesFitToPaste) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"warm /scratch/alice/k.so", "warm /scratch/'<user>'/k.so"},
      {"warm '/scratch/alice/a b.so'", "warm '/scratch/<user>/a b.so'"},
      {"warm /data/alice/k.so", "warm ~/k.so"},
      {"warm '/data/alice/a b.so'", "warm ~/'a b.so'"},
      {"export CACHE=/data/alice/c", "export CACHE=~/c"},
      {"warm --cache=/data/alice/c", "warm --cache=\"$HOME\"/c"},
      {"export P=\"/x:/data/alice/c:$P\"", "export P=\"/x:${HOME}/c:$P\""},
      {"sh -c 'cd /data/alice'", "sh -c 'cd '\"$HOME\"''"},
      {R"(warm 'a'\''b' /x/alice <in &)", R"(warm 'a'\''b' /x/'<user>' <in &)"},
  };
  for (const auto& [line, expected] : cases) {
    Report report;
    report.findings.push_back({.commands = {line}});
    report.warm = Warm{.settings = {line}};
    const Report copy = redacted(report, identity_of("alice"));
    EXPECT_EQ(copy.findings[0].commands[0], expected);
    EXPECT_EQ(copy.warm->settings[0], expected);
  }
}

TEST(Redaction, MasksCommandSecretsAndNothingElseInPlace) {
  Report report = report_with_paths({"/data/alice/k.so"});
  report.arguments = {"--token", "s3", "/data/alice"};
  report.run = report::Run{.command = {"-u", "bob:s3"}};
  report.files[0].layer = Layer{.created_by = "RUN curl -u bob:s3 x"};
  mask_command_secrets(report);
  EXPECT_EQ(report.arguments, (Strings{"--token", "<secret>", "/data/alice"}));
  EXPECT_EQ(report.run->command, (Strings{"-u", "bob:<secret>"}));
  EXPECT_EQ(report.files[0].layer->created_by, "RUN curl -u bob:<secret> x");
  EXPECT_EQ(report.files[0].path, "/data/alice/k.so");
}

TEST(Redaction, LearnsTheAuthorOfAReport) {
  Report report;
  report.host = Host{.name = "far"};
  report.environment = {{"USER", "bob"}, {"HOME", "/u/bob"}};
  Identity identity;
  identity.add_author_of(report);
  EXPECT_EQ(identity.users, Strings{"bob"});
  EXPECT_EQ(identity.homes, Strings{"/u/bob"});
  EXPECT_EQ(identity.hosts, Strings{"far"});
}

TEST(Redaction, NormalizesBytesThatAreNotText) {
  Report report = report_with_paths({"a\xFF"});
  normalize_text(report);
  EXPECT_EQ(report.files[0].path, "a\\xff");
}

}  // namespace
}  // namespace gpuprobe::report
