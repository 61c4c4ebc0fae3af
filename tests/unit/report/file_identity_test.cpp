#include "gpuprobe/report/file_identity.hpp"

#include <gtest/gtest.h>

#include <set>

#include "gpuprobe/report/redact.hpp"
#include "gpuprobe/util/atomic_write.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/temp_dir.hpp"

namespace gpuprobe::report {
namespace {

Report scan_of(const Strings& targets, const Strings& paths) {
  Report report{.inputs = targets};
  for (const std::string& path : paths) {
    report.files.push_back({.path = path});
  }
  identify_files(report);
  return report;
}

Report saved_by_alice(const Report& report) {
  return redacted(report, {.users = {"alice"}, .homes = {"/home/alice"}, .hosts = {"node7"}});
}

/// Format 1.0 has no ids, and its masks have no numbers.
Report in_first_format(const Strings& targets, const Strings& paths) {
  Report report = scan_of(targets, paths);
  for (File& file : report.files) {
    file.id.reset();
  }
  report.redacted = true;
  return report;
}

TEST(FileIdentity, IsUniqueInAReport) {
  const Report report =
      scan_of({"a/k.so", "b/k.so", "1.whl", "2.whl"},
              {"a/k.so", "b/k.so", "1.whl!x/k.so", "2.whl!x/k.so", "2.whl!x/k.so", "2.whl!j.so"});
  std::set<std::string> ids;
  for (const File& file : report.files) {
    ids.insert(file.id.value());
  }
  EXPECT_EQ(ids.size(), report.files.size());
}

TEST(FileIdentity, DoesNotDependOnWhereTheTargetsLie) {
  const Report first = scan_of({"/u/alice/a", "/u/alice/b"}, {"/u/alice/a/k.so", "/u/alice/b/k.so"});
  const Report second = scan_of({"/ci/a", "/ci/b"}, {"/ci/a/k.so", "/ci/b/k.so"});
  EXPECT_EQ(first.files[0].id, second.files[0].id);
  EXPECT_EQ(first.files[1].id, second.files[1].id);
}

TEST(FileIdentity, MatchesKnownFilesAndNoOthers) {
  const std::string token_a = "t!ghp_Aaaaaaaaaaaaaaaa/k.so";
  const std::string token_b = "t!ghp_Bbbbbbbbbbbbbbbb/k.so";
  struct Case {
    const char* what;
    Report earlier;
    Report later;
    Strings known;
  };
  const std::vector<Case> cases{
      {"a renamed target",
       saved_by_alice(scan_of({"1"}, {"1!k.so"})),
       scan_of({"2"}, {"2!k.so", "2!j.so"}),
       {"2!k.so"}},
      {"a new file with the same mask",
       saved_by_alice(scan_of({"t"}, {token_a})),
       scan_of({"t"}, {token_b, token_a}),
       {token_a}},
      {"a replaced file with the same mask",
       saved_by_alice(scan_of({"t"}, {token_a})),
       scan_of({"t"}, {token_b}),
       {}},
      {"two redacted reports",
       saved_by_alice(scan_of({"t"}, {token_a})),
       saved_by_alice(scan_of({"t"}, {token_b})),
       {}},
      {"a new target with the same inner path",
       saved_by_alice(scan_of({"/x/alice/a"}, {"/x/alice/a/k.so"})),
       scan_of({"/x/bob/b", "/x/bob/a"}, {"/x/bob/b/k.so", "/x/bob/a/k.so"}),
       {"/x/bob/a/k.so"}},
      {"a dependency in another home",
       saved_by_alice(scan_of({"app"}, {"/home/alice/lib/k.so"})),
       scan_of({"app"}, {"/var/ci/lib/k.so", "/var/ci/lib/j.so"}),
       {"/var/ci/lib/k.so"}},
      {"a dependency on another host",
       saved_by_alice(scan_of({"app"}, {"/n/node7/k.so"})),
       scan_of({"app"}, {"/n/node8/k.so"}),
       {"/n/node8/k.so"}},
      {"1.0", in_first_format({"s"}, {"s!<secret>/k.so"}), scan_of({"t"}, {token_a}), {token_a}},
      {"1.0, two alike",
       in_first_format({"s"}, {"s!<secret>/k.so", "s!<secret>/k.so"}),
       scan_of({"t"}, {token_a, token_b}),
       {token_a, token_b}},
      {"1.0, either could be new",
       in_first_format({"s"}, {"s!<secret>/k.so"}),
       scan_of({"t"}, {token_a, token_b}),
       {}},
      {"1.0, a mask is one folder",
       in_first_format({"s"}, {"s!<user>/k[1].so"}),
       scan_of({"t"}, {"t!a/b/k[1].so", "t!a/k[1].so"}),
       {"t!a/k[1].so"}},
      {"1.0 as the later report",
       scan_of({"t"}, {token_a}),
       in_first_format({"s"}, {"s!<secret>/k.so"}),
       {"s!<secret>/k.so"}},
  };
  for (const Case& one : cases) {
    Strings known;
    for (const auto& match : match_reports(one.earlier, one.later).files) {
      known.push_back(match.first->path);
    }
    EXPECT_EQ(known, one.known) << one.what;
  }
}

TEST(FileIdentity, MatchesSubjectsThatAreNotFiles) {
  Report earlier = scan_of({"1.tar"}, {});
  earlier.findings = {{.subject = "1.tar"}, {.subject = "~/cache"}};
  Report later = scan_of({"2.tar"}, {});
  later.findings = {{.subject = "2.tar"}, {.subject = "/u/bob/cache"}, {.subject = "CUDA_X"}};
  const std::map<std::string, std::string> expected{{"2.tar", "1.tar"}, {"/u/bob/cache", "~/cache"}};
  EXPECT_EQ(match_reports(earlier, later).subjects, expected);
}

TEST(FileIdentity, FindsAMaskedFileOnDisk) {
  const TempDir home;
  Strings paths;
  for (const char* folder : {"ghp_Aaaaaaaaaaaaaaaa", "ghp_Bbbbbbbbbbbbbbbb"}) {
    fs::create_directory(home.path() / folder);
    paths.push_back(home.path() / folder / "k.so");
    write_atomically(paths.back(), "");
  }
  const Strings homes{home.path()};
  const Report report = redacted(scan_of({}, paths), {.homes = homes});
  const Report old = in_first_format({}, {home.path() / "<secret>/k.so"});
  EXPECT_EQ(report.files[1].path, "~/<secret2>/k.so");
  EXPECT_EQ(locate_file(report, report.files[0], homes), paths[0]);
  EXPECT_EQ(locate_file(report, report.files[1], homes), paths[1]);
  EXPECT_THROW(locate_file(old, old.files[0], homes), Error);

  fs::remove(paths[0]);
  EXPECT_THROW(locate_file(report, report.files[0], homes), Error);
  EXPECT_EQ(locate_file(old, old.files[0], homes), paths[1]);
}

}  // namespace
}  // namespace gpuprobe::report
