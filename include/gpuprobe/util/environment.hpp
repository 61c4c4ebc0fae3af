#pragma once

#include <map>
#include <optional>
#include <string>

namespace gpuprobe::inline util {

using Environment = std::map<std::string, std::string>;
/// A variable without a value is removed.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

std::optional<std::string> get_variable(const char* name);
std::optional<std::string> get_variable(const Environment& environment, const std::string& name);
Environment current_environment();
/// Adds one "NAME=value".
void add_assignment(Environment& environment, std::string_view assignment);
Environment changed(Environment environment, const EnvironmentChanges& changes);
/// `first`, then this process's value of the colon-separated list `name`.
std::string prepended_to_variable(const std::string& first, const char* name);

}  // namespace gpuprobe::inline util
