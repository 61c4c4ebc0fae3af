#include "gpuprobe/util/text.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::util {
namespace {

TEST(Text, IsWordedForPeople) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {listing({"a"}), "a"},
      {listing({"a", "b", "c"}), "a, b and c"},
      {listing({"a", "b", "c"}, 1), "a and 2 more"},
      {counted(1, "module"), "1 module"},
      {counted(2, "process"), "2 processes"},
      {counted(2, "library"), "2 libraries"},
      {base_name("image.tar!k.so"), "k.so"},
      {did_you_mean("scna", {"scan", "fleet"}), "did you mean scan? "},
      {did_you_mean("xyzzy", {"scan"}), ""}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(text, expected);
  }
}

}  // namespace
}  // namespace gpuprobe::util
