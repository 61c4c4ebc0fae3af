#include "gpuprobe/compare/gather.hpp"

#include <mutex>
#include <set>

#include "gpuprobe/report/load.hpp"
#include "gpuprobe/util/input.hpp"
#include "gpuprobe/util/parallel.hpp"
#include "gpuprobe/util/terminal.hpp"
#include "gpuprobe/util/walk.hpp"

namespace gpuprobe::compare {
namespace {

class Gatherer {
 public:
  explicit Gatherer(const std::function<void(Report&, const std::string&)>& take) : take_(take) {}

  /// A directory may hold logs and other outputs beside its reports, so only a `named` file must have one.
  void read_file(const std::string& path, bool named) {
    Strings batch;
    std::size_t count = 0;
    try {
      Input input(path);
      ReportStream stream(input.source());
      std::size_t bytes = 0;
      while (auto text = stream.next()) {
        bytes += batch.emplace_back(std::move(*text)).size();
        if (bytes > 4 * MiB) {
          parse_batch(batch, input_name(path), count);
          bytes = 0;
        }
      }
      if (count + batch.size() == 0 && (named || contains(base_name(path), ".json"))) {
        throw Error("{}", stream.absence());
      }
    } catch (const Error& error) {
      skip(input_name(path), error);
    }
    parse_batch(batch, input_name(path), count);
  }

  std::vector<Unreadable> skipped() { return std::move(skipped_); }

 private:
  void parse_batch(Strings& batch, const std::string& name, std::size_t& count) {
    parallel_for(batch.size(), [&](std::size_t at) {
      const std::string source =
          count + batch.size() > 1 ? fmt::format("{}, report {}", name, count + at + 1) : name;
      try {
        SavedReport saved = parse_report(std::move(batch[at]));
        const std::lock_guard lock(mutex_);
        tell_what_is_new(saved, source);
        take_(saved.report, source);
      } catch (const Error& error) {
        skip(source, error);
      }
    });
    count += batch.size();
    batch.clear();
  }

  /// A whole fleet has the same unknown values, so only a report with a further one is mentioned.
  void tell_what_is_new(const SavedReport& saved, const std::string& source) {
    const std::size_t told = unknown_values_.size();
    for (const PassedOver& note : saved.passed_over) {
      unknown_values_.insert(note.value);
    }
    if (unknown_values_.size() != told) {
      log_line(passed_over_notice(saved, source));
    }
  }

  void skip(const std::string& source, const Error& error) {
    const std::lock_guard lock(mutex_);
    skipped_.push_back({source, error.what()});
  }

  const std::function<void(Report&, const std::string&)>& take_;
  std::mutex mutex_;
  std::vector<Unreadable> skipped_;
  std::set<std::string> unknown_values_;
};

}  // namespace

std::vector<Unreadable> gather_reports(const Strings& paths,
                                       const std::function<void(Report&, const std::string&)>& take) {
  const auto never = [](const std::string& /*path*/) { return false; };
  Walk walk(never, never);
  Gatherer gatherer(take);
  for (const auto& path : paths) {
    std::error_code ignored;
    if (path == "-") {
      gatherer.read_file(path, true);
    } else if (fs::is_directory(path, ignored)) {
      walk.add_directory(path);
    } else {
      walk.add_file(path, true);
    }
  }
  parallel_for(walk.files().size(), [&](std::size_t at) {
    gatherer.read_file(walk.files()[at].paths.front(), walk.files()[at].named);
  });
  std::vector<Unreadable> skipped = gatherer.skipped();
  for (const WalkFault& fault : walk.faults()) {
    skipped.push_back({fault.path, fault.reason});
  }
  std::sort(skipped.begin(), skipped.end(),
            [](const Unreadable& a, const Unreadable& b) { return a.path < b.path; });
  return skipped;
}

}  // namespace gpuprobe::compare
