#include "gpuprobe/util/escape.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::util {
namespace {

TEST(Escape, KeepsTextInert) {
  EXPECT_FALSE(contains(printable("a\x1b[2Jb\n"), "\x1b"));
  EXPECT_EQ(valid_utf8("caf\xC3\xA9\xFF"), "café\\xff");
  EXPECT_EQ(shell_quote("a b'$(c)"), "'a b'\\''$(c)'");
}

}  // namespace
}  // namespace gpuprobe::util
