#include "gpuprobe/report/catalogue.hpp"

#include <gmock/gmock.h>

#include "gpuprobe/util/error.hpp"
#include "unit/report/code_named.hpp"

namespace gpuprobe::report {
namespace {

TEST(Catalogue, EachCodeStandsOnceAndIsExplained) {
  for (const FindingInfo& known : catalogue()) {
    EXPECT_EQ(&finding_info(known.code), &known) << known.name;
    EXPECT_EQ(&finding_named(known.name), &known) << known.name;
    EXPECT_NE(known.meaning, "") << known.name;
    EXPECT_NE(known.remedy, "") << known.name;
  }
}

TEST(Catalogue, AMistypedCodeGetsASuggestion) {
  EXPECT_THAT([] { finding_named("ptx-jti"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("did you mean ptx-jit")));
}

TEST(Catalogue, ACodeFromALaterVersionKeepsItsName) {
  const CodeName later = code_named("from-the-future");
  EXPECT_EQ(later.str(), "from-the-future");
  EXPECT_FALSE(later.known());
  EXPECT_FALSE(flags_of(later).never_waived);
  EXPECT_TRUE(flags_of(code_named("unreadable-input")).never_waived);
}

}  // namespace
}  // namespace gpuprobe::report
