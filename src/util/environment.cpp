#include "gpuprobe/util/environment.hpp"

#include <unistd.h>

#include <cstdlib>

namespace gpuprobe::inline util {

std::optional<std::string> get_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::optional<std::string> get_variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::nullopt : std::optional(found->second);
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    add_assignment(environment, *entry);
  }
  return environment;
}

void add_assignment(Environment& environment, std::string_view assignment) {
  if (const auto equals = assignment.find('='); equals != std::string_view::npos) {
    environment[std::string(assignment.substr(0, equals))] = assignment.substr(equals + 1);
  }
}

Environment changed(Environment environment, const EnvironmentChanges& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      environment[name] = *value;
    } else {
      environment.erase(name);
    }
  }
  return environment;
}

std::string prepended_to_variable(const std::string& first, const char* name) {
  const std::string rest = get_variable(name).value_or("");
  return rest.empty() ? first : first + ":" + rest;
}

}  // namespace gpuprobe::inline util
