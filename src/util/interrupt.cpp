#include "gpuprobe/util/interrupt.hpp"

#include <array>
#include <csignal>

namespace gpuprobe::inline util {
namespace {

constexpr std::array interrupt_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
volatile std::sig_atomic_t noted_signal = 0;
int deferrals = 0;

void note_signal(int number) { noted_signal = number; }

void handle_interrupts(void (*handler)(int)) {
  for (const int number : interrupt_signals) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) {  // nohup and background jobs rely on this staying as it is
      action = {};
      action.sa_handler = handler;
      ::sigaction(number, &action, nullptr);
    }
  }
}

}  // namespace

DeferInterrupts::DeferInterrupts() {
  if (deferrals++ == 0) {
    handle_interrupts(note_signal);
  }
}

DeferInterrupts::~DeferInterrupts() {
  if (--deferrals == 0) {
    handle_interrupts(SIG_DFL);
  }
}

void throw_if_interrupted() {
  if (noted_signal != 0) {
    throw Interrupted(noted_signal);
  }
}

}  // namespace gpuprobe::inline util
