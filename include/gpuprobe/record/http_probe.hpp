#pragma once

#include <atomic>
#include <thread>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::record {

struct HttpUrl {
  std::string host;
  std::string port = "80";
  /// The host and port as they were written, and the path with its query.
  std::string authority;
  std::string target = "/";

  /// Throws Error for anything but a plain http URL.
  static HttpUrl parse(const std::string& text);
};

/// Whether a GET is answered with a status from 200 to 299. It gives up after `patience`, or once `stop` is
/// set.
bool answers_with_success(const HttpUrl& url, Millis patience, const std::atomic<bool>& stop);

}  // namespace gpuprobe::record
