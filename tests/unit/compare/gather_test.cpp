#include "gpuprobe/compare/gather.hpp"

#include <gmock/gmock.h>

#include "gpuprobe/util/atomic_write.hpp"
#include "gpuprobe/util/temp_dir.hpp"

namespace gpuprobe::compare {
namespace {

TEST(Gather, TakesReportsAndListsWhatIsBroken) {
  const std::string whole = R"({"schema_version": "1.0", "command": "init", "findings": []})";
  const std::string later =
      R"({"schema_version": "1.99", "command": "init", "findings": [{"severity": "dire"}]})";
  const std::map<std::string, std::string> files{{"one.json", whole},
                                                 {"log", whole.substr(0, 40) + "\n" + whole},
                                                 {"later.json", later + later},
                                                 {"empty.json", ""},
                                                 {"notes.txt", "no report is expected here"}};
  const TempDir folder;
  for (const auto& [name, text] : files) {
    write_atomically(folder.path() / name, text);
  }
  Strings taken;
  const auto take = [&](Report& /*report*/, const std::string& source) {
    taken.push_back(base_name(source));
  };
  testing::internal::CaptureStderr();
  Strings skipped;
  for (const Unreadable& input : gather_reports({folder.path(), folder.path() / "missing"}, take)) {
    skipped.push_back(base_name(input.path));
  }
  const Strings notices = split(testing::internal::GetCapturedStderr(), "\n");
  EXPECT_THAT(taken, testing::UnorderedElementsAre("one.json", "log, report 2", "later.json, report 1",
                                                   "later.json, report 2"));
  EXPECT_EQ(skipped, (Strings{"empty.json", "log, report 1", "missing"}));
  EXPECT_THAT(notices, testing::ElementsAre(testing::HasSubstr("'dire'")));
}

}  // namespace
}  // namespace gpuprobe::compare
