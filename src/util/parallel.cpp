#include "gpuprobe/util/parallel.hpp"

#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gpuprobe::inline util {
namespace {

std::atomic<int> spare_threads = 0;

bool take_spare_thread() {
  for (int spare = spare_threads.load(); spare > 0;) {
    if (spare_threads.compare_exchange_weak(spare, spare - 1)) {
      return true;
    }
  }
  return false;
}

}  // namespace

void allow_threads(int count) { spare_threads = count - 1; }

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto take_one = [&] {
    const std::size_t index = next++;
    try {
      if (index < count) {
        work(index);
      }
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!failure) {
        failure = std::current_exception();
      }
      next = count;
    }
    return index < count;
  };
  std::vector<std::thread> helpers;
  do {
    while (helpers.size() + 1 + next < count && take_spare_thread()) {
      try {
        helpers.emplace_back([&] {
          while (take_one()) {
          }
          ++spare_threads;
        });
      } catch (const std::system_error&) {
        break;  // at the limit of threads, the work is only slower
      }
    }
  } while (take_one());
  ++spare_threads;  // this thread only waits from here on, so its core is free
  for (std::thread& helper : helpers) {
    helper.join();
  }
  --spare_threads;
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace gpuprobe::inline util
