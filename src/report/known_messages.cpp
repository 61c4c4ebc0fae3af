#include "gpuprobe/report/known_messages.hpp"

#include <map>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::report {
namespace {

struct Wording {
  /// Each # stands for a number, and @ for the rest of a library's name.
  std::string_view pattern;
  ErrorTopic topic;
};

/// The first that matches counts, so causes come before the errors that only pass one on.
constexpr auto wordings = std::to_array<Wording>({
    {"CUDA out of memory. Tried to allocate # GiB", ErrorTopic::gpu_memory},
    {"CUDA out of memory. Tried to allocate # MiB", ErrorTopic::gpu_memory},
    {"CUDA out of memory", ErrorTopic::gpu_memory},
    {"(#/# GiB) on startup is less than desired GPU memory utilization (#, # GiB)", ErrorTopic::gpu_memory},
    {"on startup is less than desired GPU memory utilization", ErrorTopic::gpu_memory},
    {"No available memory for the cache blocks", ErrorTopic::gpu_memory},
    {"CUDA error: out of memory", ErrorTopic::gpu_memory},
    {"CUDA_ERROR_OUT_OF_MEMORY", ErrorTopic::gpu_memory},
    {"cudaErrorMemoryAllocation", ErrorTopic::gpu_memory},
    {"RESOURCE_EXHAUSTED: Out of memory", ErrorTopic::gpu_memory},
    {"Out of memory allocating", ErrorTopic::gpu_memory},
    {"CUBLAS_STATUS_ALLOC_FAILED", ErrorTopic::gpu_memory},
    {"Cuda failure # 'out of memory'", ErrorTopic::gpu_memory},
    {"busy or unavailable", ErrorTopic::gpu_busy},
    {"no kernel image is available for execution on the device", ErrorTopic::no_kernel_image},
    {"CUDA_ERROR_NO_BINARY_FOR_GPU", ErrorTopic::no_kernel_image},
    {"Duplicate GPU detected : rank # and rank # both on CUDA device", ErrorTopic::duplicate_gpu},
    {"Duplicate GPU detected", ErrorTopic::duplicate_gpu},
    {"Multiple Ranks are using the same GPU", ErrorTopic::duplicate_gpu},
    {"Failed to find C compiler", ErrorTopic::no_compiler},
    {"No working C++ compiler found", ErrorTopic::no_compiler},
    {"Python.h: No such file or directory", ErrorTopic::no_python_headers},
    {"'Python.h' file not found", ErrorTopic::no_python_headers},
    {"No space left on device", ErrorTopic::no_space},
    {"Disk quota exceeded", ErrorTopic::no_space},
    {"insufficient shared memory (shm)", ErrorTopic::no_space},
    {"can't start new thread", ErrorTopic::threads},
    {"pthread_create failed", ErrorTopic::threads},
    {"Thread creation failed", ErrorTopic::threads},
    {"Too many open files", ErrorTopic::open_files},
    {"Cannot allocate memory", ErrorTopic::host_memory},
    {"can't allocate memory", ErrorTopic::host_memory},
    {"std::bad_alloc", ErrorTopic::host_memory},
    {"the provided PTX was compiled with an unsupported toolchain", ErrorTopic::gpu},
    {"CUDA driver version is insufficient for CUDA runtime version", ErrorTopic::gpu},
    {"The NVIDIA driver on your system is too old", ErrorTopic::gpu},
    {"Found no NVIDIA driver on your system", ErrorTopic::gpu},
    {"No CUDA GPUs are available", ErrorTopic::gpu},
    {"no CUDA-capable device is detected", ErrorTopic::gpu},
    {"Torch not compiled with CUDA enabled", ErrorTopic::gpu},
    {"Cannot re-initialize CUDA in forked subprocess", ErrorTopic::gpu},
    {"invalid device ordinal", ErrorTopic::gpu},
    {"an illegal memory access was encountered", ErrorTopic::gpu},
    {"device-side assert triggered", ErrorTopic::gpu},
    {"uncorrectable ECC error encountered", ErrorTopic::gpu},
    {"lib@: cannot open shared object file", ErrorTopic::other},
    {"address already in use", ErrorTopic::other},
    {"Address already in use", ErrorTopic::other},
    {"Engine core initialization failed", ErrorTopic::child},
    {"WorkerProc initialization failed", ErrorTopic::child},
    {"returned non-zero exit status #", ErrorTopic::child},
    {"died with <Signals.", ErrorTopic::child},
    {"terminated with exit code #", ErrorTopic::child},
    {"terminated with signal", ErrorTopic::child},
    {"terminated abruptly", ErrorTopic::child},
    {"exited unexpectedly", ErrorTopic::child},
    {"is killed by signal", ErrorTopic::child},
    {"ChildFailedError", ErrorTopic::child},
    {"Connection closed by peer", ErrorTopic::peer},
    {"Connection reset by peer", ErrorTopic::peer},
    {"Connection was likely closed", ErrorTopic::peer},
    {"remote process exited", ErrorTopic::peer},
    {"Broken pipe", ErrorTopic::peer},
    {"#/# clients joined", ErrorTopic::peer},
    {"Watchdog caught collective operation timeout", ErrorTopic::peer},
    {"Timed out waiting #ms for", ErrorTopic::peer},
    {"wait timeout after #ms", ErrorTopic::peer},
    {"Wait timeout", ErrorTopic::peer},
    {"Socket Timeout", ErrorTopic::peer},
    {"unhandled system error", ErrorTopic::gpu},
    {"unhandled cuda error", ErrorTopic::gpu},
    {"invalid usage", ErrorTopic::gpu},
    {"No such file or directory", ErrorTopic::other},
    {"Permission denied", ErrorTopic::other},
    {"command not found", ErrorTopic::other},
});

/// How much of the start of `text` the pattern covers.
std::optional<std::size_t> matched_length(std::string_view pattern, std::string_view text) {
  // A longer number could be a secret.
  constexpr std::size_t longest_number = 10;
  std::size_t at = 0;
  for (const char letter : pattern) {
    if (letter == '#') {
      const std::size_t end = std::min(text.find_first_not_of("0123456789.", at), text.size());
      if (end == at || end - at > longest_number) {
        return std::nullopt;
      }
      at = end;
    } else if (letter == '@') {
      const std::string_view name = text.substr(at, text.find(':', at) - at);
      const auto is_odd = [](char one) {
        return !is_alphanumeric(one) && !contains("_+-.", std::string_view(&one, 1));
      };
      if (!contains(name, ".so") || any_where(name, is_odd)) {
        return std::nullopt;
      }
      at += name.size();
    } else if (at == text.size() || text[at++] != letter) {
      return std::nullopt;
    }
  }
  return at;
}

/// "pid 1" is not in "pid 1234".
bool has_phrase(std::string_view text, std::string_view phrase) {
  constexpr std::string_view digits = "0123456789";
  const bool ends_in_number = contains(digits, phrase.substr(phrase.size() - 1));
  for (std::size_t at = text.find(phrase); at != std::string_view::npos; at = text.find(phrase, at + 1)) {
    const std::size_t end = at + phrase.size();
    if (!ends_in_number || text.find_first_of(digits, end) != end) {
      return true;
    }
  }
  return false;
}

bool names_the_gpu(std::string_view text) {
  constexpr std::array words{"cuda",   "cudnn", "cublas", "cufft",  "cusparse",  "cusolver",
                             "curand", "nccl",  "nvidia", "nvrtc",  "nvjitlink", "nvcc",
                             "ptx",    "gpu",   "driver", "triton", "libcu",     "libnv"};
  const std::string small = lower(text);
  return any_where(words, [&](const char* word) { return contains(small, word); });
}

}  // namespace

KnownMessage find_known_message(std::string_view text) {
  const ErrorTopic unknown_topic = names_the_gpu(text) ? ErrorTopic::gpu : ErrorTopic::other;
  for (const auto& [pattern, topic] : wordings) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (const auto length = matched_length(pattern, text.substr(at))) {
        return {std::string(text.substr(at, *length)), topic == ErrorTopic::other ? unknown_topic : topic};
      }
    }
  }
  return {.topic = unknown_topic};
}

std::vector<Extensible<ErrorSign>> find_error_signs(std::string_view text) {
  static const std::map<ErrorSign, Strings> words_of_signs{
      {ErrorSign::gpu, {"gpu", "cuda", "device", "vram"}},
      {ErrorSign::process_one, {"run as pid 1", "be pid 1", "not pid 1", "telinit", "run as user instance"}},
      {ErrorSign::lack, {"free", "out of memory", "not enough", "insufficient", "too little"}},
      {ErrorSign::memory, {"memory", "vram", "gib", "mib"}},
      {ErrorSign::host_memory, {"shared memory", "host memory", "cpu memory"}},
      {ErrorSign::allocation_refused, {"cannot allocate memory"}},
      {ErrorSign::locking, {"lock", "operation not permitted"}},
      {ErrorSign::infiniband, {"ibv_reg_mr", "ibv_create_"}},
      {ErrorSign::space, {"space", "shm", "shared memory", "system error", "systemerror"}},
      {ErrorSign::bus_error, {"bus error", "sigbus"}},
      {ErrorSign::killed, {"killed", "sigkill", "signal 9", "code 137", "code=137"}},
      {ErrorSign::threads, {"thread", "fork"}},
      {ErrorSign::try_again, {"temporarily unavailable"}},
      {ErrorSign::system_file_table, {"open files in system"}}};
  const std::string small = lower(text);
  std::vector<Extensible<ErrorSign>> signs;
  for (const auto& [sign, words] : words_of_signs) {
    if (any_where(words, [&](const std::string& word) { return has_phrase(small, word); })) {
      signs.emplace_back(sign);
    }
  }
  return signs;
}

}  // namespace gpuprobe::report
