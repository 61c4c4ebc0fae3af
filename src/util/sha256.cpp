#include "gpuprobe/util/sha256.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nettle/version.h>

#include <array>
#include <cstdint>

namespace gpuprobe::inline util {

Sha256::Sha256() { sha256_init(&state_); }

Sha256& Sha256::add(std::string_view data) {
  if (!data.empty()) {
    sha256_update(&state_, data.size(), reinterpret_cast<const std::uint8_t*>(data.data()));
  }
  return *this;
}

std::string Sha256::finish() {
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
#if NETTLE_VERSION_MAJOR >= 4
  sha256_digest(&state_, digest.data());
#else
  sha256_digest(&state_, digest.size(), digest.data());
#endif
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace gpuprobe::inline util
