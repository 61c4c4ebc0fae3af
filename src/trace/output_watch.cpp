#include "gpuprobe/trace/output_watch.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::trace {
namespace {

Pipe channel_like(int destination) {
  termios settings{};
  Fd master(::tcgetattr(destination, &settings) == 0 ? ::open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC)
                                                     : -1);
  std::array<char, 128> name{};
  if (!master || ::unlockpt(master.get()) != 0 || ::ptsname_r(master.get(), name.data(), name.size()) != 0) {
    return make_pipe();
  }
  Fd slave(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  settings.c_oflag &= ~tcflag_t{OPOST};  // the real terminal does that
  winsize size{};
  ::tcsetattr(slave.get(), TCSANOW, &settings);
  ::ioctl(destination, TIOCGWINSZ, &size);
  ::ioctl(slave.get(), TIOCSWINSZ, &size);
  return slave ? Pipe{std::move(master), std::move(slave)} : make_pipe();
}

}  // namespace

OutputWatch::OutputWatch(const std::string& pattern)
    : streams_{{{STDOUT_FILENO, channel_like(STDOUT_FILENO)}, {STDERR_FILENO, channel_like(STDERR_FILENO)}}} {
  if (const int status = ::regcomp(&pattern_, replace_all(pattern, "\\d", "[0-9]").c_str(),
                                   REG_EXTENDED | REG_NOSUB | REG_NEWLINE);
      status != 0) {
    std::array<char, 256> message{};
    ::regerror(status, &pattern_, message.data(), message.size());
    throw Error("--until '{}' is not first-kernel, a duration or a regular expression: {}", pattern,
                message.data());
  }
}

OutputWatch::~OutputWatch() { ::regfree(&pattern_); }

std::map<int, int> OutputWatch::descriptors() const {
  return {{STDOUT_FILENO, streams_[0].ends.write.get()}, {STDERR_FILENO, streams_[1].ends.write.get()}};
}

void OutputWatch::take(Stream& stream) {
  std::array<char, 64 * KiB> block{};
  const ssize_t count = ::read(stream.ends.read.get(), block.data(), block.size());
  const std::string_view data(block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  if (!write_all(stream.destination, data)) {
    stream.ends.read = Fd();  // so that the command learns of the closed pipe too
  }
  if (!matched_) {
    constexpr std::size_t longest_line = 8 * KiB;
    stream.line += data;
    std::replace(stream.line.begin(), stream.line.end(), '\0', ' ');
    matched_ = ::regexec(&pattern_, stream.line.c_str(), 0, nullptr, REG_NOTEOL) == 0;
    stream.line.erase(0, std::max(stream.line.rfind('\n') + 1,
                                  stream.line.size() - std::min(stream.line.size(), longest_line)));
  }
}

bool OutputWatch::pump(Millis patience) {
  std::array<pollfd, 2> watched{
      {{streams_[0].ends.read.get(), POLLIN, 0}, {streams_[1].ends.read.get(), POLLIN, 0}}};
  const bool arrived = ::poll(watched.data(), watched.size(), static_cast<int>(patience.count())) > 0;
  for (std::size_t at = 0; at < watched.size(); ++at) {
    if (watched.at(at).revents != 0) {
      take(streams_.at(at));
    }
  }
  return arrived;
}

}  // namespace gpuprobe::trace
