#include "gpuprobe/cli/cli.hpp"

int main(int count, char** arguments) { return gpuprobe::run_cli(count, arguments); }
