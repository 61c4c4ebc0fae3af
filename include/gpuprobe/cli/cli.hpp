#pragma once

namespace gpuprobe::cli {

/// The whole program. Returns its exit status.
int run_cli(int count, char** arguments);

}  // namespace gpuprobe::cli
