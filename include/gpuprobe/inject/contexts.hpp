#pragma once

#include <link.h>

#include "gpuprobe/inject/recorder.hpp"

// Which contexts exist and which have done work, asked of the driver through its own unwrapped functions.
namespace gpuprobe::inject {

void attach_driver(const link_map& driver);

/// Below 0 if the thread has no context.
int current_device();
/// False if the driver does not give it.
bool read_pci_address(int device, PciAddress& address);
bool primary_context_is_active(int device);
/// Adds the device to a record of a call that made `context`. A device below 0 stands for the current
/// context's.
void describe_context(Record& record, Word context, int device);
/// The current context has done work, which allocated `bytes`.
void note_work(Word bytes = 0);
/// A green context is a part of its device's primary context, so that one is in real use.
void note_work_on_device(int device);

}  // namespace gpuprobe::inject
