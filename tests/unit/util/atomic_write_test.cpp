#include "gpuprobe/util/atomic_write.hpp"

#include <gtest/gtest.h>

#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/temp_dir.hpp"

namespace gpuprobe::util {
namespace {

TEST(AtomicWrite, FollowsALinkAndKeepsTheMode) {
  const TempDir folder;
  const fs::path file = folder.path() / "file";
  write_atomically(file, "the old text");
  fs::permissions(file, fs::perms::owner_all);
  fs::create_symlink("file", folder.path() / "link");
  write_atomically(folder.path() / "link", "new");
  EXPECT_EQ(read_system_file(file), "new");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_all);
  EXPECT_EQ(list_directory(folder.path()), (Strings{"file", "link"}));
}

TEST(AtomicWrite, RefusesEarlyWhatWouldFail) {
  const TempDir folder;
  fs::create_symlink("loop", folder.path() / "loop");
  for (const char* name : {".", "missing/file", "loop"}) {
    EXPECT_THROW(check_writable(folder.path() / name), Error) << name;
  }
}

TEST(FileKey, IsTheSameForEveryNameOfAFile) {
  const TempDir folder;
  const fs::path& top = folder.path();
  write_atomically(top / "file", "");
  fs::create_hard_link(top / "file", top / "hard");
  fs::create_symlink("future", top / "dangling");
  fs::create_directory_symlink(".", top / "here");
  const std::vector<std::tuple<const char*, const char*, bool>> cases{{"file", "hard", true},
                                                                      {"future", "dangling", true},
                                                                      {"future", "here/future", true},
                                                                      {"future", "other", false},
                                                                      {"future", "file", false}};
  for (const auto& [first, second, same] : cases) {
    EXPECT_EQ(file_key(top / first) == file_key(top / second), same) << first << " and " << second;
  }
}

}  // namespace
}  // namespace gpuprobe::util
