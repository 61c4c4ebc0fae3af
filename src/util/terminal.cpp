#include "gpuprobe/util/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/escape.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::inline util {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

bool is_capable_terminal(int fd) { return ::isatty(fd) == 1 && get_variable("TERM") != "dumb"; }

void write_stderr(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text); }

}  // namespace

bool wants_colour(int fd) { return is_capable_terminal(fd) && get_variable("NO_COLOR").value_or("").empty(); }

void log_line(std::string_view message) { write_stderr(fmt::format("gpuprobe: {}\n", printable(message))); }

Progress::Progress() : enabled_(is_capable_terminal(STDERR_FILENO)) {}

Progress::~Progress() { clear(); }

void Progress::show(std::string_view status) {
  if (!enabled_) {
    return;
  }
  const std::lock_guard lock(mutex_);
  if (status == shown_ || (!shown_.empty() && since_shown_.elapsed() < Millis(50))) {
    return;
  }
  winsize size{};
  const std::size_t columns =
      ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
  write_stderr(fmt::format("{}{}", erase_line, keep_tail(printable(status), columns - 1)));
  shown_ = status;
  since_shown_ = {};
}

void Progress::clear() {
  const std::lock_guard lock(mutex_);
  if (!shown_.empty()) {
    write_stderr(erase_line);
    shown_.clear();
  }
}

std::string progress_bar(double share) {
  constexpr std::size_t width = 20;
  const auto filled = static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * width);
  return fmt::format("[{}{}]", std::string(filled, '#'), std::string(width - filled, '-'));
}

}  // namespace gpuprobe::inline util
