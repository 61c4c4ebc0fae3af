#include "gpuprobe/cuda/gpu_names.hpp"

#include <gtest/gtest.h>

#include <map>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::cuda {
namespace {

TEST(GpuNames, GiveTheirCapability) {
  const std::map<std::string, int> names{{"sm_80", 80},
                                         {"8.6+PTX", 86},
                                         {"h100", 90},
                                         {"RTX 4090", 89},
                                         {"rtx3090ti", 86},
                                         {"NVIDIA A100-SXM4-80GB", 80},
                                         {"NVIDIA H100 80GB HBM3", 90},
                                         {"Tesla V100-PCIE-16GB", 70},
                                         {"Quadro RTX 6000", 75},
                                         {"NVIDIA RTX A6000", 86},
                                         {"NVIDIA RTX 6000 Ada Generation", 89},
                                         {"NVIDIA RTX PRO 6000 Blackwell Server Edition", 120},
                                         {"NVIDIA GH200 480GB", 90}};
  for (const auto& [name, number] : names) {
    EXPECT_EQ(parse_architectures(name), std::vector{Arch{number}}) << name;
  }
  EXPECT_EQ(parse_architectures("T4 A100;9.0, RTX 4090").size(), 4U);
  for (const char* bad : {"A1OO", "sm_81", "RTX 6000", "NVIDIA", ""}) {
    EXPECT_THROW(parse_architectures(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace gpuprobe::cuda
