#include "gpuprobe/record/http_probe.hpp"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::record {
namespace {

struct Patience {
  Millis limit;
  const std::atomic<bool>& stop;
  Stopwatch spent;

  [[nodiscard]] bool await(const Fd& socket, short event) const {
    constexpr int moment_ms = 20;
    pollfd watched{socket.get(), event, 0};
    while (!stop && spent.elapsed() < limit) {
      if (::poll(&watched, 1, moment_ms) == 1) {
        return true;
      }
    }
    return false;
  }
};

/// The whole answer is read, so that the server does not meet a closed connection.
std::string ask_server(const addrinfo& address, const std::string& request, const Patience& patience) {
  const Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return "";
  }
  if (!patience.await(socket, POLLOUT) ||
      ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return "";
  }
  std::string answer;
  std::array<char, 4 * KiB> block{};
  for (bool more = patience.await(socket, POLLIN); more && answer.size() < 64 * KiB;
       more = Patience{Millis(20), patience.stop}.await(socket, POLLIN)) {
    const ssize_t count = ::recv(socket.get(), block.data(), block.size(), 0);
    if (count <= 0) {
      break;
    }
    answer.append(block.data(), static_cast<std::size_t>(count));
  }
  return answer;
}

}  // namespace

HttpUrl HttpUrl::parse(const std::string& text) {
  constexpr std::string_view scheme = "http://";
  const bool plain =
      std::all_of(text.begin(), text.end(), [](char letter) { return letter > ' ' && letter < '\x7F'; });
  if (!lower(text).starts_with(scheme) || !plain) {
    throw Error(
        "--until-http takes a URL such as http://localhost:8000/health, not '{}'; for https, use "
        "--until-port",
        text);
  }
  const std::string rest = text.substr(scheme.size(), text.find('#') - scheme.size());
  HttpUrl url{.authority = rest.substr(0, rest.find_first_of("/?"))};
  const std::string target = rest.substr(url.authority.size());
  url.target = target.starts_with('/') ? target : "/" + target;
  const std::size_t colon = url.authority.rfind(':');
  const bool has_port = colon != std::string::npos && !url.authority.ends_with(']');
  url.host = replace_all(replace_all(url.authority.substr(0, has_port ? colon : std::string::npos), "[", ""),
                         "]", "");
  if (has_port) {
    url.port = url.authority.substr(colon + 1);
  }
  if (url.host.empty() || contains(url.authority, "@") ||
      parse_integer<std::uint16_t>(url.port).value_or(0) == 0) {
    throw Error("--until-http: '{}' needs a host, a port from 1 to 65535, and no user name", text);
  }
  return url;
}

bool answers_with_success(const HttpUrl& url, Millis patience, const std::atomic<bool>& stop) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(url.host.c_str(), url.port.c_str(), &wanted, &found) != 0) {
    return false;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, ::freeaddrinfo);
  const std::string request =
      fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: gpuprobe\r\nConnection: close\r\n\r\n",
                  url.target, url.authority);
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const Strings words = split(ask_server(*address, request, {patience, stop}).substr(0, 32), " \r\n");
    if (words.size() > 1 && words[0].starts_with("HTTP/") &&
        parse_integer<int>(words[1]).value_or(0) / 100 == 2) {
      return true;
    }
  }
  return false;
}

}  // namespace gpuprobe::record
