#include "gpuprobe/util/error.hpp"
#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

TEST(Catalogue, EachCodeStandsOnceAndIsExplained) {
  for (const FindingInfo& known : catalogue()) {
    EXPECT_EQ(&finding_info(known.code), &known) << known.code;
    EXPECT_NE(known.meaning, "") << known.code;
    EXPECT_NE(known.remedy, "") << known.code;
  }
}

TEST(Catalogue, AnUnknownCodeGetsASuggestion) {
  EXPECT_THAT([] { finding_info("ptx-jti"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("did you mean ptx-jit")));
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases
