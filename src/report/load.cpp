#include "gpuprobe/report/load.hpp"

#include <cctype>

#include "gpuprobe/report/json.hpp"
#include "gpuprobe/util/input.hpp"
#include "gpuprobe/util/json_span.hpp"

namespace gpuprobe::report {
namespace {

constexpr std::string_view version_key = "\"schema_version\"";
constexpr std::string_view blanks = " \t\r\n";
/// The longest prefix that a log may put before each line.
constexpr std::size_t longest_prefix = 256;

/// A time stamp differs from line to line in its digits only.
bool same_shape(std::string_view first, std::string_view second) {
  const auto is_digit = [](char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; };
  return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [&](char a, char b) { return a == b || (is_digit(a) && is_digit(b)); });
}

/// Quoted replies, `srun --label` and CI logs put the same before every line as before the opening brace.
std::string without_prefix(std::string_view text, std::string_view prefix) {
  std::string plain;
  for (std::size_t end = text.find('\n'); end != std::string_view::npos && !trim(prefix).empty();
       end = text.find('\n')) {
    plain += text.substr(0, end + 1);
    text.remove_prefix(end + 1);
    text.remove_prefix(same_shape(text.substr(0, prefix.size()), prefix) ? prefix.size() : 0);
  }
  return plain.append(text);
}

}  // namespace

bool ReportStream::fill() {
  const std::size_t before = buffer_.size();
  const bool more = text_.append_to(buffer_);
  if ((since_report_ += buffer_.size() - before) > largest_report) {
    throw Error("refused: it has more than {} of text without the end of a report",
                format_bytes(largest_report));
  }
  return more;
}

/// Moves to the next brace that a key or a new line follows.
bool ReportStream::find_opening() {
  for (;; ++at_) {
    if (at_ > 1 * MiB) {
      buffer_.erase(0, at_ - longest_prefix);
      at_ = longest_prefix;
    }
    const std::size_t brace = buffer_.find('{', at_);
    at_ = std::min(brace, buffer_.size());
    if (buffer_.size() - at_ < longest_prefix && fill()) {
      --at_;  // look at the same place again
    } else if (brace == std::string::npos) {
      return false;
    } else if (const std::size_t next = buffer_.find_first_not_of(" \t", brace + 1);
               next == std::string::npos || contains("\"\r\n", buffer_.substr(next, 1))) {
      return true;
    }
  }
}

/// The end of the object at `at_`: its closing brace, the start of another report, or the end of the input.
std::size_t ReportStream::find_end() {
  JsonSpan span;
  std::size_t fed = at_;
  for (bool more = true; more; more = fill()) {
    const std::size_t searched = std::max(at_ + version_key.size(), fed) - version_key.size();
    // Small steps, so that many unclosed fragments do not each cost a pass over the whole buffer.
    while (fed < buffer_.size() && !span.closed()) {
      const std::size_t from = std::max(searched, fed - std::min(fed, version_key.size()));
      fed += span.feed(std::string_view(buffer_).substr(fed, 4 * KiB));
      const std::string_view seen = std::string_view(buffer_).substr(0, fed);
      for (auto key = find_bytes(seen, version_key, from); key != std::string_view::npos;
           key = find_bytes(seen, version_key, key + 1)) {
        if (const std::size_t brace = seen.find_last_not_of(blanks, key - 1);
            brace > at_ && seen[brace] == '{') {
          return brace;
        }
      }
    }
    if (span.closed()) {
      break;
    }
  }
  return fed;
}

std::optional<std::string> ReportStream::next() {
  while (find_opening()) {
    const std::size_t end = find_end();
    const std::string_view candidate = std::string_view(buffer_).substr(at_, end - at_);
    const std::string_view before =
        std::string_view(buffer_).substr(0, at_).substr(at_ - std::min(at_, longest_prefix));
    at_ = end;
    saw_json_ = true;
    if (contains(candidate, version_key) ||
        (contains(candidate, "\"arguments\"") && contains(candidate, "\"cache\""))) {
      since_report_ = buffer_.size() - end;
      return without_prefix(candidate, before.substr(before.rfind('\n') + 1));
    }
  }
  return std::nullopt;
}

std::string ReportStream::absence() const {
  if (trim(buffer_).empty()) {
    return "it is empty";
  }
  return saw_json_ ? "not a gpuprobe report: its JSON has no \"schema_version\""
                   : "not a gpuprobe report: it holds no JSON object; save a report with --json";
}

Report parse_report(const std::string& text) {
  try {
    return report_from_json(text);
  } catch (const Error& error) {
    JsonSpan span;
    span.feed(text);
    if (span.closed() || std::string_view(error.what()).starts_with("refused")) {
      throw;
    }
    throw Error("it is cut off: the report ends after {} without its closing brace; get the whole file again",
                counted(text.size(), "byte"));
  }
}

Report load_report(const std::string& path, std::string* json) {
  try {
    Input input(path);
    ReportStream stream(input.source());
    const auto text = stream.next();
    if (!text) {
      throw Error("{}", stream.absence());
    }
    Report report = parse_report(*text);
    if (stream.next()) {
      throw Error("it holds several reports; `gpuprobe fleet` reads those");
    }
    if (json != nullptr) {
      *json = *text;
    }
    return report;
  } catch (const Error& error) {
    throw Error("cannot read the report {}: {}", input_name(path), error.what());
  }
}

}  // namespace gpuprobe::report
