#include <link.h>

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/util/file.hpp"
#include "gpuprobe/worker/module_image.hpp"
#include "gpuprobe/worker/start_up.hpp"
#include "gpuprobe/worker/tasks.hpp"

namespace gpuprobe::worker {
namespace {

/// The driver opens its compiler only on a cache miss.
bool compiler_is_loaded() {
  const auto is_compiler = [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
    return contains(object->dlpi_name, "libnvidia-ptxjitcompiler") ? 1 : 0;
  };
  return ::dl_iterate_phdr(is_compiler, nullptr) != 0;
}

Event load_and_time(const DriverApi& cuda, const ModuleSource& source) {
  Event event{.kind = Event::Kind::loaded};
  try {
    ModuleImage image(source);
    const Stopwatch stopwatch;
    const auto module = image.load(cuda);
    event.time = stopwatch.elapsed();
  } catch (const TaskFailed& failed) {
    event.failure = failed.failure;
  }
  event.compiler_used = compiler_is_loaded();
  return event;
}

}  // namespace

void run_load_modules(const Request& request) {
  const StartedDriver driver;
  const auto context = timed_context(driver.cuda(), driver.gpu(request).index);
  send_memory_use(driver.cuda());
  send_event({.kind = Event::Kind::ready});
  while (const auto batch = receive_request()) {
    for (const ModuleSource& source : batch->modules) {
      begin_phase(report::Phase::file_jit);
      send_event(load_and_time(driver.cuda(), source));
    }
  }
}

}  // namespace gpuprobe::worker
