#include "gpuprobe/starts/repeatable_input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::starts {
namespace {

using report::thresholds::largest_pipe;
using report::thresholds::patience_for_writer;

std::string name_of_descriptor(int descriptor) {
  return descriptor == STDIN_FILENO ? "standard input" : fmt::format("/dev/fd/{}", descriptor);
}

/// The shell's <(...) gives such a name. Another inherited pipe, such as make's job server, is no input.
bool is_named_in(const Strings& command, int descriptor) {
  return any_where(command, [&](const std::string& word) {
    return word.ends_with(fmt::format("/dev/fd/{}", descriptor)) ||
           word.ends_with(fmt::format("/proc/self/fd/{}", descriptor));
  });
}

std::vector<int> inherited_inputs() {
  std::vector<int> inputs{STDIN_FILENO};
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int descriptor = parse_integer<int>(name).value_or(STDIN_FILENO);
    if (descriptor > STDERR_FILENO && ::fcntl(descriptor, F_GETFD) == 0 &&
        (::fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) {
      inputs.push_back(descriptor);
    }
  }
  return inputs;
}

Pipe make_pipe_for(std::size_t bytes) {
  Pipe pipe = make_pipe();
  if (bytes != 0) {
    // A pipe is full when its pages are, however little each holds.
    ::fcntl(pipe.write.get(), F_SETPIPE_SZ, largest_pipe);
  }
  ::fcntl(pipe.write.get(), F_SETFL, O_NONBLOCK);
  return pipe;
}

/// All that a pipe or a socket will ever give, which stays in it; nothing if its writer has not finished.
std::optional<std::string> peek_to_end(int descriptor, bool is_socket) {
  ::fcntl(descriptor, F_SETPIPE_SZ, largest_pipe);
  pollfd closed{descriptor, POLLRDHUP, 0};
  int size = 0;
  if (::poll(&closed, 1, static_cast<int>(patience_for_writer.count())) != 1 ||
      ::ioctl(descriptor, FIONREAD, &size) != 0) {
    return std::nullopt;
  }
  std::string contents(static_cast<std::size_t>(size), '\0');
  ssize_t count = 0;
  if (size != 0 && is_socket) {
    count = ::recv(descriptor, contents.data(), contents.size(), MSG_PEEK);
  } else if (size != 0) {
    const Pipe copy = make_pipe_for(contents.size());
    if (::tee(descriptor, copy.write.get(), contents.size(), SPLICE_F_NONBLOCK) == size) {
      count = ::read(copy.read.get(), contents.data(), contents.size());
    }
  }
  return count == size && size <= largest_pipe ? std::optional(contents) : std::nullopt;
}

bool is_unchanged(const struct stat& then, int descriptor) {
  struct stat now {};
  return ::fstat(descriptor, &now) == 0 && now.st_size == then.st_size &&
         now.st_mtim.tv_sec == then.st_mtim.tv_sec && now.st_mtim.tv_nsec == then.st_mtim.tv_nsec;
}

}  // namespace

RepeatableInput::RepeatableInput(const Strings& command) {
  for (const int descriptor : inherited_inputs()) {
    struct stat status {};
    if (::fstat(descriptor, &status) != 0) {
      continue;
    }
    const bool is_stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) {
      files_.push_back({descriptor, ::lseek(descriptor, 0, SEEK_CUR), status});
    } else if (is_stream && (descriptor == STDIN_FILENO || is_named_in(command, descriptor))) {
      auto contents = peek_to_end(descriptor, S_ISSOCK(status.st_mode));
      if (!contents) {
        throw Error(
            "cannot give every start the same input: {} is a pipe that is still open, or has more than {}. "
            "Nothing was started or read. Save the input to a file and give that, or add </dev/null if the "
            "command reads none",
            name_of_descriptor(descriptor), format_bytes(largest_pipe));
      }
      pipes_.push_back({descriptor, std::move(*contents)});
    }
  }
}

void RepeatableInput::rewind() {
  if (std::exchange(is_first_start_, false)) {
    return;
  }
  for (const InputFile& file : files_) {
    if (!is_unchanged(file.status, file.descriptor)) {
      throw Error("cannot start the command again with the same input: the file on {} has changed",
                  name_of_descriptor(file.descriptor));
    }
    ::lseek(file.descriptor, file.offset, SEEK_SET);
  }
  for (const InputPipe& pipe : pipes_) {
    const Pipe fresh = make_pipe_for(pipe.contents.size());
    if (!write_all(fresh.write.get(), pipe.contents) || ::dup2(fresh.read.get(), pipe.descriptor) < 0) {
      throw Error("cannot give the command {} again: {}", name_of_descriptor(pipe.descriptor), errno_text());
    }
  }
}

}  // namespace gpuprobe::starts
