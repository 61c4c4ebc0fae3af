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

}  // namespace gpuprobe::inline util
