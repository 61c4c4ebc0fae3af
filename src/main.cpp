#include "gpuprobe/cli/cli.hpp"

int main(int count, char** arguments) { return gpuprobe::cli::run_cli(count, arguments); }
