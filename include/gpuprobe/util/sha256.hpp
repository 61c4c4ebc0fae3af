#pragma once

#include <nettle/sha2.h>

#include <string>
#include <string_view>

namespace gpuprobe::inline util {

class Sha256 {
 public:
  Sha256();
  Sha256& add(std::string_view data);
  /// Lower-case hexadecimal. Starts the hash over.
  std::string finish();

 private:
  sha256_ctx state_{};
};

/// The first `digits` of the hash of `text`.
inline std::string short_hash(std::string_view text, std::size_t digits) {
  return Sha256().add(text).finish().substr(0, digits);
}

}  // namespace gpuprobe::inline util
