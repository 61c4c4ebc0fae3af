#pragma once

#include <string>
#include <string_view>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::report {

/// Masks what looks like a secret in free text: the value after a name such as "token", a password in a URL,
/// and tokens with a well-known prefix.
std::string mask_secrets(std::string_view text);

/// Masks the whole argument after an option such as "--password", and arguments that look like random keys.
void mask_secret_arguments(Strings& arguments);

}  // namespace gpuprobe::report
