#include "gpuprobe/record/sockets.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include "gpuprobe/record/procfs.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

/// The kernel prints an address as 32-bit words in the machine's own order: "0100007F:0050".
Endpoint parse_endpoint(std::string_view text) {
  constexpr std::size_t word_digits = 8;
  const std::string_view digits = text.substr(0, text.find(':'));
  std::array<std::uint32_t, 4> words{};
  for (std::size_t at = 0; at < std::min(words.size(), digits.size() / word_digits); ++at) {
    words[at] = parse_integer<std::uint32_t>(digits.substr(at * word_digits, word_digits), 16).value_or(0);
  }
  std::array<char, INET6_ADDRSTRLEN> address{};
  ::inet_ntop(digits.size() > word_digits ? AF_INET6 : AF_INET, words.data(), address.data(), address.size());
  const std::string shown = address.data();
  return {.address = contains(shown, ".") ? replace_all(shown, "::ffff:", "") : shown,
          .port = parse_integer<int>(text.substr(text.find(':') + 1), 16).value_or(0)};
}

}  // namespace

std::string Endpoint::str() const {
  return contains(address, ":") ? fmt::format("[{}]:{}", address, port) : fmt::format("{}:{}", address, port);
}

std::vector<Socket> parse_sockets(std::string_view table) {
  enum Column : std::size_t { local = 1, remote = 2, state = 3, inode = 9 };
  constexpr std::string_view listening = "0A";
  std::vector<Socket> sockets;
  for (const auto& line : split(table, "\n")) {
    const Strings words = split(line, " ");
    const auto number = words.size() > inode ? parse_integer<std::uint64_t>(words[inode]) : std::nullopt;
    if (number) {
      sockets.push_back(
          {*number, parse_endpoint(words[local]), parse_endpoint(words[remote]), words[state] == listening});
    }
  }
  return sockets;
}

std::vector<Socket> sockets_of(int pid, const std::string& protocol) {
  std::vector<Socket> sockets = parse_sockets(read_proc(pid, "net/" + protocol).value_or(""));
  append(sockets, parse_sockets(read_proc(pid, "net/" + protocol + "6").value_or("")));
  return sockets;
}

bool is_port_listening(int port) {
  return any_where(sockets_of(::getpid(), "tcp"),
                   [&](const Socket& socket) { return socket.listening && socket.local.port == port; });
}

}  // namespace gpuprobe::record
