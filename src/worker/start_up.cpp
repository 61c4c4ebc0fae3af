#include "gpuprobe/worker/start_up.hpp"

#include <fmt/format.h>

#include <cstring>

#include "gpuprobe/host/kernel_driver.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::worker {
namespace {

report::DriverLibrary describe_library(const DriverApi& cuda) {
  const host::DriverFile file = host::describe_driver_file(cuda.library.path());
  report::DriverLibrary library{.path = file.path, .version = file.version};
  int version = 0;
  if (cuda.version.attempt(&version) && version > 0) {
    library.cuda_version = cuda::Version::from_api(version);
  }
  return library;
}

report::Gpu describe_gpu(const DriverApi& cuda, int ordinal) {
  CUdevice device = 0;
  cuda.device(&device, ordinal);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    cuda.device_attribute(&value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  cuda.device_name(name.data(), static_cast<int>(name.size() - 1), device);
  std::size_t memory = 0;
  cuda.device_memory(&memory, device);
  CUuuid board{};
  cuda.board_uuid(&board, device);
  CUuuid own = board;
  cuda.device_uuid.attempt(&own, device);
  const bool mig = std::memcmp(&board, &own, sizeof own) != 0;
  return {.index = ordinal,
          .name = name.data(),
          .uuid = report::format_uuid({own.bytes, sizeof own.bytes}, mig),
          .pci_bus_id = report::format_pci_address(attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
                                                   attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
                                                   attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)),
          .arch = cuda::Arch{attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
          .memory_bytes = memory,
          .mig = mig};
}

}  // namespace

StartedDriver::StartedDriver() {
  timed_phase(report::Phase::driver_load, [&] { cuda_.emplace(); });
  report::DriverLibrary library = describe_library(cuda());
  send_event({.library = library});
  timed_phase(report::Phase::driver_init, [&] { cuda().init(0U); });
  timed_phase(report::Phase::device_query, [&] {
    int count = 0;
    cuda().device_count(&count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      gpus_.push_back(describe_gpu(cuda(), ordinal));
    }
  });
  CUmoduleLoadingMode mode{};
  if (cuda().loading_mode.attempt(&mode)) {
    library.lazy_loading = mode == CU_MODULE_LAZY_LOADING;
  }
  send_event({.library = library, .gpus = gpus_});
}

const report::Gpu& StartedDriver::gpu(const Request& request) const {
  const std::string selector = request.selector.value_or(std::to_string(request.device));
  const report::Gpu* found =
      first_where(gpus_, [&](const report::Gpu& gpu) { return report::is_selected_by(gpu, selector); });
  if (found == nullptr) {
    throw TaskFailed({.code = gpus_.empty() ? cuda::ErrorCode::no_device : cuda::ErrorCode::invalid_device,
                      .detail = fmt::format("the driver lists {}", counted(gpus_.size(), "GPU"))});
  }
  return *found;
}

std::unique_ptr<PrimaryContext> timed_context(const DriverApi& cuda, int ordinal) {
  std::unique_ptr<PrimaryContext> context;
  timed_phase(report::Phase::context_create,
              [&] { context = std::make_unique<PrimaryContext>(cuda, ordinal); });
  return context;
}

void send_memory_use(const DriverApi& cuda) {
  const auto [free, total] = gpu_memory(cuda);
  send_event({.used_memory = total - free, .free_memory = free});
}

}  // namespace gpuprobe::worker
