#include "gpuprobe/inject/searches.hpp"

#include "gpuprobe/inject/recorder.hpp"

namespace gpuprobe::inject {
namespace {

/// The loader holds its lock around what changes these.
bool following = false;
/// A program may ask again and again, and must not fill the log.
int searches_left = 512;

bool may_be_nvidias(const char* name) {
  for (const char* prefix : {"libcu", "libnv", "libnccl", "libnpp"}) {
    if (after_prefix(name, prefix) != nullptr) {
      return true;
    }
  }
  return false;
}

}  // namespace

void note_search_step(const char* name, const link_map& wanted_by, unsigned step) {
  if (step == LA_SER_ORIG) {
    following = may_be_nvidias(name) && searches_left > 0;
    if (following) {
      --searches_left;
      note_text(Note::search, store({piece(name)}), wanted_by.l_addr);
    }
  } else if (following) {
    note_text(Note::candidate, store_absolute(name), step);
  }
}

}  // namespace gpuprobe::inject
