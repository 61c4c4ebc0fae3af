#pragma once

#include <link.h>

#include "gpuprobe/tracer/recorder.hpp"

// Which contexts exist and which have done work, asked of the driver through its own unwrapped functions.
namespace gpuprobe::tracer {

void attach_driver(const link_map& driver);

bool primary_context_is_active(int device);
/// Adds the device to a record of a call that made `context`. A device below 0 stands for the current
/// context's.
void describe_context(Record& record, Word context, int device);
/// The current context has done work.
void note_work();

}  // namespace gpuprobe::tracer
