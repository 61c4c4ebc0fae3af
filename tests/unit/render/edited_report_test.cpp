// No report, however edited, crashes a renderer. Each field of the saved reports is edited in turn.
#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <set>

#include "gpuprobe/render/text_layout.hpp"
#include "saved_reports.hpp"

namespace gpuprobe::render {
namespace {

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

/// Calls `visit(path, value)` for a value and all that it holds. The items of a list share one path.
template <class T, class Visit>
void walk_fields(T& value, const std::string& path, const Visit& visit) {
  visit(path, value);
  if constexpr (Optional<T>) {
    if (value) {
      walk_fields(*value, path + "?", visit);
    }
  } else if constexpr (List<T>) {
    for (auto& item : value) {
      walk_fields(item, path + "[]", visit);
    }
  } else if constexpr (Record<T>) {
    T::fields(value,
              [&](const char* key, auto& field, auto&&...) { walk_fields(field, path + "/" + key, visit); });
  }
}

/// What to put in the place of a value. A default record is what an object without keys is read as.
template <class T>
std::vector<T> extremes_for(const T& value) {
  using Real = std::numeric_limits<double>;
  if constexpr (Optional<T>) {
    return {T(), T(typename T::value_type())};
  } else if constexpr (List<T>) {
    return value.empty() ? std::vector<T>{T(1)} : std::vector<T>{T(), T(1)};
  } else if constexpr (std::same_as<T, bool>) {
    return {!value};
  } else if constexpr (std::integral<T>) {
    return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  } else if constexpr (std::same_as<T, Millis> || std::same_as<T, double>) {
    return {T(Real::lowest()), T(Real::max()), T(Real::quiet_NaN())};
  } else if constexpr (std::same_as<T, std::string>) {
    return {"", "`<&\"\x1b[2J\xff" + std::string(text_width, 'w')};
  } else if constexpr (StoredAsText<T>) {
    return {T()};
  } else {
    return {};
  }
}

/// Keeps the first few items of each list, which is enough to reach every section and quick to render.
Report shortened(Report report) {
  walk_fields(report, "", []<class T>(const std::string& path, T& value) {
    if constexpr (List<T>) {
      const std::size_t most = path.ends_with("/curves") ? 4 : 2;  // pageable and pinned, in both directions
      value.resize(std::min(value.size(), most));
    }
  });
  return report;
}

void expect_renders(const Report& report, const std::string& edit) {
  for (const OutputFormat& format : every_format()) {
    std::string rendering;
    EXPECT_NO_THROW(rendering = format.render(report)) << edit << " as " << format.name;
    EXPECT_FALSE(rendering.empty()) << edit << " as " << format.name;
    EXPECT_EQ(rendering.find_first_of("\x1b\xff"), std::string::npos) << edit << " as " << format.name;
  }
}

TEST(EditedReport, EveryFieldAtItsExtremes) {
  std::set<std::string> done;
  for (const auto& saved : saved_reports()) {
    Report report = shortened(saved.second);
    walk_fields(report, "", [&]<class T>(const std::string& path, T& value) {
      // Which of the report's own members are there matters to each command in another way.
      const bool is_part = path.rfind('/') == 0 && (List<T> || Optional<T>);
      const std::vector<T> extremes = extremes_for(value);
      const std::string scope = is_part ? report.command.str() : "";
      for (std::size_t at = 0; at < extremes.size(); ++at) {
        const std::string edit = fmt::format("{}{} ({} of {})", scope, path, at + 1, extremes.size());
        if (done.insert(edit).second) {
          const T original = std::exchange(value, extremes[at]);
          expect_renders(report, saved.first + ": " + edit);
          value = original;
        }
      }
    });
  }
  EXPECT_GT(done.size(), 500U);
}

TEST(EditedReport, WhatIfWithoutAnyTrial) {
  Report report = saved_reports().at("1.0/what-if");
  report.what_if.front().trials.clear();
  report.what_if.front().combined.reset();
  expect_renders(report, "no trials");
  EXPECT_TRUE(plain_text(report).ends_with("What if, on GPU 0\n  No remedy helps on this machine.\n"));
}

TEST(EditedReport, EveryReportUnderEveryCommand) {
  for (const auto& [name, saved] : saved_reports()) {
    Report report = shortened(saved);
    for (const char* command : names_of(Command{})) {
      report.command = CommandName::parse(command).value();
      expect_renders(report, name + " as a report of " + command);
    }
  }
}

}  // namespace
}  // namespace gpuprobe::render
