#include "gpuprobe/record/memory_map.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::record {
namespace {

constexpr std::string_view smaps_text =
    "1000-2000 r--p 00000000 08:01 11      /opt/my app/run\n"
    "2000-3000 r-xp 00001000 08:01 11      /opt/my app/run\n"
    "Rss:                   4 kB\n"
    "VmFlags: rd ex mr\n"
    "5000-6000 rwxp 00000000 00:00 0       [heap]\n"
    "1000000-2000000 r--s 00000000 08:01 12 /m/model.safetensors\n"
    "Rss:                2048 kB\n"
    "2000000-3000000 r--p 00000000 08:01 13 /lib/libbig.so.1\n"
    "3000000-4000000 rw-s 00000000 00:05 14 /dev/nvidia0\n"
    "4000000-4001000 r--p 00000000 08:01 15 /m/config.json";

TEST(MemoryMaps, FindTheMappingOfAnAddress) {
  const MemoryMap map(smaps_text);
  ASSERT_EQ(map.all().size(), 7U);
  const Mapping* code = map.find(0x2000);
  ASSERT_NE(code, nullptr);
  EXPECT_EQ(code->path, "/opt/my app/run");
  EXPECT_EQ(code->offset, 0x1000U);
  EXPECT_EQ(code->first_page, 0x1000U);
  EXPECT_EQ(code->resident_bytes, 4 * KiB);
  EXPECT_EQ(map.objects(), std::vector{code});
  EXPECT_EQ(map.find(0xfff), nullptr);
  EXPECT_EQ(map.find(0x3000), nullptr);
  EXPECT_EQ(map.find(0x4001000), nullptr);
}

TEST(MemoryMaps, OnlyALargeFileThatIsNoLibraryHoldsData) {
  const MemoryMap map(smaps_text);
  Strings paths;
  for (const Mapping& mapping : map.all()) {
    if (map.holds_data(mapping)) {
      paths.push_back(mapping.path);
    }
  }
  EXPECT_EQ(paths, Strings{"/m/model.safetensors"});
}

TEST(MemoryMaps, OrdinaryFiles) {
  EXPECT_TRUE(is_ordinary_file("/dev/shm/model.bin"));
  for (const char* other : {"/dev/shm/torch_1 (deleted)", "/dev/zero", "/memfd:log", "socket:[7]", ""}) {
    EXPECT_FALSE(is_ordinary_file(other)) << other;
  }
}

}  // namespace
}  // namespace gpuprobe::record
