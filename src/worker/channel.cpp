#include "gpuprobe/worker/channel.hpp"

#include <unistd.h>

#include <array>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::worker {

void send_event(const Event& event) {
  if (!write_all(worker_socket, to_line(event))) {
    ::_exit(1);
  }
}

std::optional<Request> receive_request() {
  // The parent sends a request only after the last has been answered, so nothing follows the newline.
  std::string line;
  std::array<char, 16 * KiB> block{};
  while (!line.ends_with('\n')) {
    const std::size_t count = read_some(worker_socket, block.data(), block.size());
    if (count == 0) {
      return std::nullopt;
    }
    line.append(block.data(), count);
  }
  return parse_request(line);
}

}  // namespace gpuprobe::worker
