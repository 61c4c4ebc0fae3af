# Writes OUTPUT with the version and the commit, and leaves it untouched if they have not changed.
execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${SOURCE}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "gpuprobe/cli/version.hpp"
const char* const gpuprobe::cli::tool_version = "@VERSION@";
const char* const gpuprobe::cli::tool_commit = "@commit@";
]])
