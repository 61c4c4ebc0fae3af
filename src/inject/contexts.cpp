#include "gpuprobe/inject/contexts.hpp"

#include <cuda.h>

#include "gpuprobe/inject/mapped_object.hpp"

namespace gpuprobe::inject {
namespace {

struct DriverFunctions {
  decltype(&cuCtxGetCurrent) current_context;
  CUresult (*current_device)(CUdevice*);
  decltype(&cuDevicePrimaryCtxGetState) primary_state;
  decltype(&cuDeviceGetAttribute) attribute;
  decltype(&cuDeviceGetName) name;
  decltype(&cuDeviceGetUuid_v2) uuid;
  decltype(&cuDriverGetVersion) version;
} driver_functions;

struct IdleContext {
  std::atomic<Word> handle;
  std::atomic<Record*> record;
  std::atomic<int> device;
};
std::array<IdleContext, 64> idle_contexts;
/// While it is 0, as in most programs, work costs no call into the driver.
std::atomic<int> idle_count = 0;

template <class Function, class... Args>
void ask(Function* function, Args... arguments) {
  if (function != nullptr) {
    function(arguments...);
  }
}

void remember_idle(Word context, int device, Record& record) {
  for (IdleContext& slot : idle_contexts) {
    if (slot.handle == context) {
      slot.device = device;
      slot.record = &record;  // the context that had this handle was destroyed
      return;
    }
  }
  for (IdleContext& slot : idle_contexts) {
    if (Record* none = nullptr; slot.record.compare_exchange_strong(none, &record)) {
      slot.device = device;
      slot.handle = context;
      ++idle_count;
      return;
    }
  }
  record.values[context_operations] = counted_operations;  // what cannot be watched must not be called idle
}

/// A context that is plainly in use is no longer watched.
void count_work(IdleContext& slot, Word operations, Word bytes) {
  Word handle = slot.handle;
  Record* record = slot.record;
  if (handle == 0 || record == nullptr) {
    return;
  }
  const Word all_operations = record->values[context_operations] += operations;
  const Word all_bytes = record->values[context_bytes] += bytes;
  const bool in_use = all_operations >= counted_operations || all_bytes >= counted_bytes;
  if (in_use && slot.handle.compare_exchange_strong(handle, 0)) {
    slot.record = nullptr;
    --idle_count;
  }
}

}  // namespace

void attach_driver(const link_map& driver) {
  const MappedObject exports(driver);
  driver_functions = {};
  exports.find(driver_functions.current_context, "cuCtxGetCurrent");
  exports.find(driver_functions.current_device, "cuCtxGetDevice");
  exports.find(driver_functions.primary_state, "cuDevicePrimaryCtxGetState");
  exports.find(driver_functions.attribute, "cuDeviceGetAttribute");
  exports.find(driver_functions.name, "cuDeviceGetName");
  exports.find(driver_functions.uuid, "cuDeviceGetUuid");
  exports.find(driver_functions.uuid, "cuDeviceGetUuid_v2");
  exports.find(driver_functions.version, "cuDriverGetVersion");
}

int current_device() {
  int device = -1;
  ask(driver_functions.current_device, &device);
  return device;
}

bool read_pci_address(int device, PciAddress& address) {
  const auto attribute = driver_functions.attribute;
  return device >= 0 && attribute != nullptr &&
         attribute(&address.domain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, device) == CUDA_SUCCESS &&
         attribute(&address.bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device) == CUDA_SUCCESS &&
         attribute(&address.slot, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, device) == CUDA_SUCCESS;
}

bool primary_context_is_active(int device) {
  unsigned flags = 0;
  int active = 0;
  ask(driver_functions.primary_state, device, &flags, &active);
  return active != 0;
}

void describe_context(Record& record, Word context, int device) {
  if (device < 0) {
    device = current_device();
  }
  Device facts{};
  facts.ordinal = device;
  ask(driver_functions.uuid, reinterpret_cast<CUuuid*>(facts.uuid.data()), device);
  ask(driver_functions.name, facts.name.data(), static_cast<int>(facts.name.size() - 1), device);
  ask(driver_functions.attribute, &facts.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  ask(driver_functions.attribute, &facts.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  read_pci_address(device, facts.address);
  ask(driver_functions.version, &facts.driver);
  record.text = store({{&facts, sizeof facts}});
  record.values[context_operations] = driver_functions.current_context == nullptr ? counted_operations : 0;
  record.values[context_bytes] = 0;
  remember_idle(context, device, record);
}

void note_work(Word bytes) {
  if (idle_count.load(std::memory_order_relaxed) == 0) {
    return;
  }
  CUcontext current = nullptr;
  ask(driver_functions.current_context, &current);
  for (IdleContext& slot : idle_contexts) {
    if (slot.handle.load(std::memory_order_relaxed) == to_word(current)) {
      count_work(slot, 1, bytes);
    }
  }
}

void note_work_on_device(int device) {
  for (IdleContext& slot : idle_contexts) {
    if (slot.device == device) {
      count_work(slot, counted_operations, 0);
    }
  }
}

}  // namespace gpuprobe::inject
