#include "gpuprobe/inject/gpu_memory.hpp"

#include <cuda.h>

#include "gpuprobe/inject/contexts.hpp"
#include "gpuprobe/inject/mapped_object.hpp"
#include "gpuprobe/inject/recorder.hpp"

namespace gpuprobe::inject {
namespace {

CUresult (*memory_info)(Word*, Word*);

/// A process keeps one record for each occasion and device, and updates it, so a loop cannot fill the log.
/// CUDA does not work in a fork, so none of these is shared with a parent.
constexpr std::size_t most_devices = 16;
using Readings = std::array<std::atomic<Record*>, most_devices + 1>;
std::array<Readings, static_cast<std::size_t>(GpuOccasion::failed_context) + 1> readings;
std::atomic<bool> has_allocated = false;
std::atomic<Record*> unresolved_allocation = nullptr;

Blob store_address_of(int device) {
  PciAddress address{};
  return read_pci_address(device, address) ? store({{&address, sizeof address}}) : Blob{};
}

struct GpuFigures {
  Word asked = 0;
  Word free = 0;
  Word total = 0;
};

Record* note_reading(GpuOccasion occasion, int device, const GpuFigures& figures) {
  const std::size_t slot = to_word(device) < most_devices ? to_word(device) : most_devices;
  std::atomic<Record*>& kept = readings[static_cast<std::size_t>(occasion)][slot];
  Record* record = kept;
  if (record == nullptr) {
    record = new_record();
    if (record == nullptr) {
      return nullptr;
    }
    record->text = store_address_of(device);
    kept = record;
  }
  record->start = monotonic_now();
  record->end = 0;
  record->values[shortage_kind] = to_word(occasion);
  record->values[shortage_asked] = figures.asked;
  record->values[shortage_limit] = figures.total;
  record->values[shortage_available] = figures.free;
  publish(*record, Note::gpu_memory);
  return record;
}

Record* ask_and_note(GpuOccasion occasion, Word asked) {
  GpuFigures figures{.asked = asked};
  if (memory_info != nullptr) {
    memory_info(&figures.free, &figures.total);
  }
  return note_reading(occasion, current_device(), figures);
}

}  // namespace

void find_memory_functions(const link_map& driver) {
  memory_info = nullptr;
  MappedObject(driver).find(memory_info, "cuMemGetInfo_v2");
}

void note_allocation_begins(bool may_be_capturing) {
  if (!has_allocated.load(std::memory_order_relaxed) && !has_allocated.exchange(true) && !may_be_capturing) {
    ask_and_note(GpuOccasion::first_allocation, 0);
  }
}

void note_allocation_result(int status, Word bytes) {
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    unresolved_allocation = ask_and_note(GpuOccasion::failed_allocation, bytes);
  } else if (status == CUDA_SUCCESS && unresolved_allocation.load(std::memory_order_relaxed) != nullptr) {
    if (Record* record = unresolved_allocation.exchange(nullptr)) {
      record->end = monotonic_now();
    }
  }
}

void note_memory_query(const Word* free_bytes, const Word* total_bytes) {
  if (free_bytes != nullptr && total_bytes != nullptr) {
    note_reading(GpuOccasion::query, current_device(), {.free = *free_bytes, .total = *total_bytes});
  }
}

void note_failed_context(int device) { note_reading(GpuOccasion::failed_context, device, {}); }

}  // namespace gpuprobe::inject
