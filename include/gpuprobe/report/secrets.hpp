// Guesses which parts of a text are passwords, keys and tokens.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::report {

using MaskFor = std::function<std::string(std::string_view secret)>;

/// For paths and sentences: masks the value given to a name such as "token", the credentials in a URL, and
/// tokens of a well-known shape.
std::string mask_secrets(std::string_view text, const MaskFor& mask_for);

/// For a line of shell: also masks `-u user:password`, `login -p password` and words that look like random
/// keys.
std::string mask_secrets_in_command(std::string_view line);

/// The same for a command that is already split into words.
void mask_secret_arguments(Strings& arguments);

}  // namespace gpuprobe::report
