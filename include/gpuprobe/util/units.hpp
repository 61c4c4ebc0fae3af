#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace gpuprobe::inline util {

using Clock = std::chrono::steady_clock;
using Millis = std::chrono::duration<double, std::milli>;
using Seconds = std::chrono::duration<double>;

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;
inline constexpr std::uint64_t GiB = 1024 * MiB;

class Stopwatch {
 public:
  [[nodiscard]] Millis elapsed() const { return Clock::now() - start_; }

 private:
  Clock::time_point start_ = Clock::now();
};

/// About three digits in the unit that suits: "6.2 µs", "105 ms", "15.0 s".
std::string format_duration(Millis duration);
/// Binary units, for memory: "526 MiB".
std::string format_bytes(std::uint64_t bytes);
/// Decimal units, for PTX, whose compile rate is quoted per MB: "6.4 MB".
std::string format_decimal_bytes(std::uint64_t bytes);
/// "55.1 GB/s".
std::string format_rate(double bytes_per_second);
/// 0.985 gives "98.5%".
std::string format_percent(double share);

/// Reads "500ms", "2 s", "1.5min" or "1m30s"; a bare number is seconds. Throws Error.
Millis parse_duration(std::string_view text);
/// Reads "4096", "64k", "1.5GiB" or "10MB". K, M and G alone are binary; kB, MB and GB decimal. Throws Error.
std::uint64_t parse_size(std::string_view text);

}  // namespace gpuprobe::inline util
