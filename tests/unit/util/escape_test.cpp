#include "gpuprobe/util/escape.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::util {
namespace {

TEST(Escape, KeepsTextInert) {
  EXPECT_FALSE(contains(printable("a\x1b[2Jb\n"), "\x1b"));
  EXPECT_EQ(valid_utf8("caf\xC3\xA9\xFF"), "café\\xff");
  EXPECT_EQ(shell_quote("a b'$(c)"), "'a b'\\''$(c)'");
}

TEST(Escape, SpellsOutWhatIsNotALetter) {
  const std::vector<std::pair<const char*, const char*>> cases{{"\xC0\x80", "\\xc0\\x80"},
                                                               {"\xED\xA0\x80", "\\xed\\xa0\\x80"},
                                                               {"\xF4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
                                                               {"\xE6\x97", "\\xe6\\x97"},
                                                               {"\xE2\x80\xA8", "\\u2028"},
                                                               {"日😀", "日😀"}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(printable(text), expected);
  }
}

TEST(Escape, MeasuresTerminalColumns) {
  const std::vector<std::pair<const char*, std::size_t>> cases{{"abc", 3}, {"µs █▊…", 6},    {"日本", 4},
                                                               {"😀", 2},   {"e\xCC\x81", 1}, {"⌚", 2}};
  for (const auto& [text, columns] : cases) {
    EXPECT_EQ(display_width(text), columns) << text;
  }
  EXPECT_EQ(keep_tail("ab日本", 4), "…本");
  EXPECT_EQ(keep_head("a日本", 2), "a…");
}

}  // namespace
}  // namespace gpuprobe::util
