#pragma once

namespace gpuprobe::cli {

// The build generates the file that defines these.
extern const char* const tool_version;
extern const char* const tool_commit;

}  // namespace gpuprobe::cli
