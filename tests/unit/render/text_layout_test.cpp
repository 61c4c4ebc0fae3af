#include "gpuprobe/render/text_layout.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace gpuprobe::render {
namespace {

TEST(TextLayout, WrapsAtSpacesButKeepsANumberWithItsUnit) {
  const std::string filler(76, 'x');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "\n"},
      {"a   b", "a b\n"},
      {filler + " 123", filler + " 123\n"},
      {filler + " 1234", filler + "\n1234\n"},
      {filler + " 12 ms.", filler + "\n12 ms.\n"},
      {filler + " 12 men", filler + " 12\nmen\n"},
  };
  for (const auto& [text, wrapped] : cases) {
    EXPECT_EQ(wrap_text(text), wrapped);
  }
  EXPECT_EQ(wrap_text(filler + " b", "Fix: "), "Fix: " + filler + "\n     b\n");
  EXPECT_EQ(wrap_text(filler + " b", "Fix: ", 1), "Fix: " + filler + "\n b\n");
}

TEST(TextLayout, BarsStayInTheirRoom) {
  const std::vector<std::pair<double, std::string>> cases{{0, ""},   {0.25, "▌"}, {1, "██"},
                                                          {9, "██"}, {-1, ""},    {std::nan(""), ""}};
  for (const auto& [length, bar] : cases) {
    EXPECT_EQ(bar_text(length, 2), bar) << length;
  }
}

TEST(TextLayout, OnlyPathsAreShortenedToFit) {
  const std::string wide = std::string(100, 'a') + "/end.so";
  const std::string paths = table_text({{path_column("file"), number_column("n")}, {{{wide, "7"}}}});
  EXPECT_TRUE(paths.ends_with("/end.so  7\n"));
  EXPECT_EQ(paths.find('\n'), text_width);
  EXPECT_TRUE(contains(table_text({{text_column("file")}, {{{wide}}}}), wide));
}

}  // namespace
}  // namespace gpuprobe::render
