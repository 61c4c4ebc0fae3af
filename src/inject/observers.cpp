#include "gpuprobe/inject/observers.hpp"

#include "gpuprobe/inject/exec_environment.hpp"
#include "gpuprobe/inject/mapped_object.hpp"
#include "gpuprobe/inject/polling.hpp"

namespace gpuprobe::inject {
namespace {

char*** environ_variable = nullptr;

}  // namespace

void find_environ(const link_map& object) {
  if (environ_variable == nullptr) {
    MappedObject(object).find(environ_variable, "__environ");
  }
}

__attribute__((noinline)) void observe_call(Role role, Word first, Word second, Word third, Word sixth) {
  if (role == Role::probe_path) {
    note_path_probe(from_word<const char>(first));
  } else if (role == Role::probe_path_at) {
    // A path that starts at some open directory cannot be named.
    const char* path = from_word<const char>(second);
    constexpr int last_standard_stream = 2;
    if (path != nullptr && (path[0] == '/' || static_cast<int>(first) <= last_standard_stream)) {
      note_path_probe(path);
    }
  } else if (role == Role::exec_with_third) {
    drop_unreachable_tracer(from_word<char*>(third));
  } else if (role == Role::exec_with_sixth) {
    drop_unreachable_tracer(from_word<char*>(sixth));
  } else if (environ_variable != nullptr) {
    drop_unreachable_tracer(*environ_variable);
  }
}

}  // namespace gpuprobe::inject
