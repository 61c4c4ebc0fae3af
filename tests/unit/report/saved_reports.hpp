// The reports that release 1.0 saved, for tests that need a whole one.
#pragma once

#include "gpuprobe/report/load.hpp"

namespace gpuprobe {

inline report::SavedReport saved_report(const std::string& name) {
  return report::load_saved_report(TESTS_FOLDER "/reports/1.0/" + name + ".json");
}

}  // namespace gpuprobe
