#include "gpuprobe/util/input.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace gpuprobe::inline util {

Input::Input(const std::string& path) : file_(path == "-" ? Fd() : open_for_reading(path)) {
  const int fd = file_ ? file_.get() : STDIN_FILENO;
  struct stat status {};
  if (::fstat(fd, &status) != 0) {
    throw Error("{}", errno_text());
  }
  if (S_ISDIR(status.st_mode)) {
    throw Error("{}", errno_text(EISDIR));
  }
  if (::isatty(fd) == 1) {
    throw Error("it is a terminal; name a file, or pipe one in");
  }
  const off_t start = ::lseek(fd, 0, SEEK_CUR);
  if (S_ISREG(status.st_mode) && start >= 0 && start <= status.st_size) {
    range_ =
        FileRange{fd, static_cast<std::uint64_t>(start), static_cast<std::uint64_t>(status.st_size - start)};
    source_ = std::make_unique<FileSource>(*range_);
  } else {
    source_ = std::make_unique<StreamSource>(fd);
  }
}

}  // namespace gpuprobe::inline util
