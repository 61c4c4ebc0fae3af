#include "gpuprobe/trace/devices.hpp"

#include "gpuprobe/host/kernel_driver.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::trace {

void note_driver(const Program& program, report::Report& report) {
  for (const auto& [base, object] : program.objects) {
    if (object->name().starts_with("libcuda.so") && report.driver && !report.driver->library) {
      const host::DriverFile file = host::describe_driver_file(object->path());
      report.driver->library = {.path = file.path, .version = file.version};
    }
  }
}

int note_device(std::string_view record_text, const Program& program, report::Report& report) {
  const auto device = record_text.size() == sizeof(tracer::Device) ? value_at<tracer::Device>(record_text, 0)
                                                                   : tracer::Device{};
  const std::string name(string_at({device.name.data(), device.name.size()}, 0));
  const bool mig = contains(name, "MIG");
  const std::string uuid = report::format_uuid({device.uuid.data(), device.uuid.size()}, mig);
  if (const report::Gpu* known =
          first_where(report.gpus, [&](const report::Gpu& gpu) { return gpu.uuid == uuid; })) {
    return known->index;
  }
  note_driver(program, report);
  if (report.driver && report.driver->library && device.driver > 0) {
    report.driver->library->cuda_version = cuda::Version::from_api(device.driver);
  }
  int index = std::clamp(device.ordinal, 0, 1024);
  while (report::find_gpu(report, index) != nullptr) {
    ++index;
  }
  const bool plausible = device.major > 0 && device.major < 100 && device.minor >= 0 && device.minor < 10;
  report.gpus.push_back(
      {.index = index,
       .name = name,
       .uuid = uuid,
       .pci_bus_id = report::format_pci_address(device.domain, device.bus, device.slot),
       .arch = plausible ? std::optional(cuda::Arch{device.major * 10 + device.minor}) : std::nullopt,
       .mig = mig});
  return index;
}

}  // namespace gpuprobe::trace
