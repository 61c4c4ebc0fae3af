#include "gpuprobe/worker/protocol.hpp"

#include "gpuprobe/report/codec.hpp"

namespace gpuprobe::worker {
namespace {

template <class Message>
Message parse_message(std::string_view line) {
  Message message;
  try {
    report::decode(report::parse_json(line), message);
  } catch (const report::FieldError& error) {
    throw Error("bad message between gpuprobe and its worker: {} should be {}", error.where, error.expected);
  }
  return message;
}

}  // namespace

std::string to_line(const Request& request) { return report::encode(request).dump() + "\n"; }

std::string to_line(const Event& event) { return report::encode(event).dump() + "\n"; }

Request parse_request(std::string_view line) { return parse_message<Request>(line); }

Event parse_event(std::string_view line) { return parse_message<Event>(line); }

std::string encode_path(std::string_view path) {
  std::string encoded;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    encoded += byte >= 0x80 || letter == '%' ? fmt::format("%{:02x}", byte) : std::string(1, letter);
  }
  return encoded;
}

std::string decode_path(std::string_view encoded) {
  std::string path;
  for (std::size_t at = 0; at < encoded.size(); ++at) {
    const auto byte =
        encoded[at] == '%' ? parse_integer<unsigned char>(encoded.substr(at + 1, 2), 16) : std::nullopt;
    path += byte ? static_cast<char>(*byte) : encoded[at];
    at += byte ? 2U : 0U;
  }
  return path;
}

}  // namespace gpuprobe::worker
