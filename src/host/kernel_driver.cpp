#include "gpuprobe/host/kernel_driver.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::host {
namespace {

std::optional<std::string> kernel_module_version() {
  const std::string text = read_system_file("/proc/driver/nvidia/version").value_or("");
  for (const auto& word : split(text.substr(0, text.find('\n')), " ")) {
    if (cuda::Version::parse(word)) {
      return word;
    }
  }
  return read_system_file("/sys/module/nvidia/version");
}

std::optional<MpsPipe> find_mps() {
  const fs::path directory = get_variable("CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
  struct stat status {};
  if (::stat((directory / "control").c_str(), &status) != 0 &&
      (errno != EACCES || ::stat(directory.c_str(), &status) != 0)) {
    return std::nullopt;
  }
  return MpsPipe{directory, status.st_uid != 0 && status.st_uid != ::geteuid()};
}

bool is_stub(const fs::path& library) {
  std::error_code problem;
  const fs::path real = fs::canonical(library, problem);
  if (real.parent_path().filename() == "stubs") {
    return true;
  }
  // A copy that lies elsewhere is known by the name of its source file, in its symbol table.
  constexpr std::size_t largest_stub = 1 * MiB;
  using namespace std::string_view_literals;
  return fs::file_size(real, problem) <= largest_stub &&
         contains(read_system_file(real, largest_stub).value_or(""), "\0stub.c\0"sv);
}

}  // namespace

std::optional<std::string> stub_on_library_path() {
  for (const auto& folder : split(get_variable("LD_LIBRARY_PATH").value_or(""), ":;")) {
    const fs::path library = fs::path(folder) / "libcuda.so";
    std::error_code problem;
    if (fs::is_regular_file(library, problem)) {
      return is_stub(library) ? std::optional(library.string()) : std::nullopt;
    }
  }
  return std::nullopt;
}

DriverFile describe_driver_file(const std::string& path) {
  std::error_code problem;
  const fs::path real = fs::canonical(path, problem);
  DriverFile library{.path = problem ? path : real.string()};
  const std::string suffix = replace_all(base_name(library.path), "libcuda.so.", "");
  // WSL's libcuda.so.1.1 carries no driver version.
  if (const auto named = cuda::Version::parse(suffix); named && named->major > 100) {
    library.version = suffix;
  }
  return library;
}

KernelDriver describe_kernel_driver() {
  KernelDriver driver{.version = kernel_module_version(), .mps = find_mps()};
  const fs::path devices = "/sys/bus/pci/drivers/nvidia";
  for (const auto& address : list_directory(devices)) {
    if (read_system_file(devices / address / "power/runtime_status") == "suspended") {
      driver.suspended_gpus.push_back(address);
    }
  }
  for (const auto& name : list_directory("/dev")) {
    const bool numbered = name.starts_with("nvidia") && parse_integer<unsigned>(name.substr(6));
    if (numbered || name == "nvidiactl" || name == "nvidia-uvm" || name == "dxg") {
      driver.device_nodes.push_back("/dev/" + name);
      if (::access(driver.device_nodes.back().c_str(), R_OK | W_OK) != 0) {
        driver.inaccessible_nodes.push_back(driver.device_nodes.back());
      }
    }
  }
  if (const auto disabled = read_system_file("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm")) {
    driver.uvm_hmm = *disabled == "N";
  }
  return driver;
}

}  // namespace gpuprobe::host
