#pragma once

#include "gpuprobe/report/gpu.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::report {

struct WarmModule {
  enum class State { cached, compiled, missing, failed };
  friend constexpr auto names_of(State /*tag*/) {
    return std::array{"cached", "compiled", "missing", "failed"};
  }

  std::string file;
  std::uint64_t offset = 0;
  int gpu = 0;
  std::uint64_t ptx_bytes = 0;
  State state = State::missing;
  std::optional<Millis> compile;
  std::optional<Millis> load;

  static void fields(auto& self, auto&& visit) {
    visit("file", self.file, "The first file that holds it.");
    visit("offset_bytes", self.offset, "Where in that file.");
    visit("gpu", self.gpu, "The GPU that stands for its model.");
    visit("ptx_bytes", self.ptx_bytes, "Its PTX.");
    visit("state", self.state, "Cached before, compiled and verified now, not in the cache, or failed.");
    visit("compile_ms", self.compile, "How long it took to compile.");
    visit("load_ms", self.load, "How long it takes to load from the cache.");
  }
};

struct Warm {
  enum class Mode { fill, check, dry_run };
  friend constexpr auto names_of(Mode /*tag*/) { return std::array{"fill", "check", "dry_run"}; }

  Mode mode = Mode::fill;
  bool refused = false;
  int jobs = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t needed_bytes = 0;
  std::optional<Millis> expected;
  std::optional<std::uint64_t> cache_bytes_after;
  bool shared = false;
  std::optional<std::string> sharing_obstacle;
  Strings settings;
  std::vector<WarmModule> modules;

  static void fields(auto& self, auto&& visit) {
    visit("mode", self.mode, "What was asked for.");
    visit("refused", self.refused, "Whether nothing was compiled because the cache could not keep it.");
    visit("jobs", self.jobs, "Processes that compile at once.");
    visit("duplicates", self.duplicates, "Modules that repeat another and are compiled once.");
    visit("needed_bytes", self.needed_bytes, "Estimated room that the missing modules needed in the cache.");
    visit("expected_ms", self.expected, "Estimated time to compile what was missing.");
    visit("cache_bytes_after", self.cache_bytes_after, "What the cache held at the end.");
    visit("shared", self.shared, "Whether the cache was opened to other users.");
    visit("sharing_obstacle", self.sharing_obstacle, "What still keeps other users out.");
    visit("settings", self.settings, "Shell lines that a program needs in order to use this cache.");
    visit("modules", self.modules, "Distinct modules, largest first.");
  }
};

}  // namespace gpuprobe::report
