// The fakes follow a script in FAKE_CUDA: `key=value` pairs separated by semicolons. A key that ends in @N
// applies only to GPU N. For any function F there are delay.F=MS, fail.F=CODE, hang.F and crash.F.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace fake {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::vector<std::string> pieces(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

inline std::string text(const std::string& key, const std::string& otherwise = "", int gpu = -1) {
  static const auto script = [] {
    std::map<std::string, std::string> pairs;
    for (const auto& pair : pieces(variable("FAKE_CUDA"), ';')) {
      pairs[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
    }
    return pairs;
  }();
  auto found = script.find(key + "@" + std::to_string(gpu));
  found = found != script.end() ? found : script.find(key);
  return found != script.end() ? found->second : otherwise;
}

inline double number(const std::string& key, double otherwise = 0, int gpu = -1) {
  const std::string value = text(key, "", gpu);
  return value.empty() ? otherwise : std::stod(value);
}

inline int whole(const std::string& key, int otherwise = 0, int gpu = -1) {
  return static_cast<int>(number(key, otherwise, gpu));
}

inline void sleep_ms(double time) {
  std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(time));
}

inline void spin_until(std::chrono::steady_clock::time_point start, double later_ms) {
  const auto end = start + std::chrono::duration<double, std::milli>(later_ms);
  while (std::chrono::steady_clock::now() < end) {
  }
}

inline double copy_ms(const std::string& method, std::size_t size) {
  return number("latency." + method, 10) / 1e3 +
         static_cast<double>(size) / 1e6 / number("rate." + method, 1);
}

/// Does what the script says of a function, and returns its error code.
inline int obey(const std::string& function, int gpu = -1) {
  if (whole("crash." + function, 0, gpu) != 0) {
    std::abort();
  }
  sleep_ms(whole("hang." + function, 0, gpu) != 0 ? 1e6 : number("delay." + function, 0, gpu));
  return whole("fail." + function, 0, gpu);
}

/// Each GPU's compute capability times ten.
inline std::vector<int> capabilities() {
  std::vector<int> all;
  for (const auto& one : pieces(text("gpus", "90"), ',')) {
    all.push_back(std::stoi(one));
  }
  return all;
}

inline std::string gpu_name(int gpu) {
  return "Fake GPU " + std::to_string(capabilities().at(static_cast<std::size_t>(gpu)));
}

/// Instance 0 is the board itself.
inline std::string uuid(int gpu, int instance = 0) {
  return (instance != 0 ? "MIG-ab" : "GPU-ab") + std::to_string(gpu) + std::to_string(instance) +
         "cdcd-cdcd-cdcd-cdcd-cdcdcdcdcdcd";
}

}  // namespace fake
