#include "gpuprobe/trace/signal_relay.hpp"

#include <atomic>

namespace gpuprobe::trace {
namespace {

std::atomic<unsigned> signals_to_relay = 0;
std::atomic<bool> asked_to_stop = false;

void note_for_relay(int number, siginfo_t* info, void* /*context*/) {
  // A hang-up goes only to the leader of the session, which gpuprobe may be.
  if (info->si_code != SI_KERNEL || number == SIGHUP) {
    signals_to_relay |= 1U << number;
  }
  if (number != SIGUSR1 && number != SIGUSR2) {
    asked_to_stop = true;
  }
}

}  // namespace

SignalRelay::SignalRelay() {
  struct sigaction action {};
  action.sa_sigaction = note_for_relay;
  action.sa_flags = SA_SIGINFO;
  for (std::size_t at = 0; at < relayed.size(); ++at) {
    ::sigaction(relayed.at(at), nullptr, &previous_.at(at));
    if (previous_.at(at).sa_handler != SIG_IGN) {
      ::sigaction(relayed.at(at), &action, nullptr);
    }
  }
}

SignalRelay::~SignalRelay() {
  for (std::size_t at = 0; at < relayed.size(); ++at) {
    ::sigaction(relayed.at(at), &previous_.at(at), nullptr);
  }
}

void SignalRelay::deliver_to(pid_t command) {
  const unsigned waiting = signals_to_relay.exchange(0);
  for (const int number : relayed) {
    if ((waiting >> number & 1U) != 0) {
      ::kill(command, number);
    }
  }
}

bool SignalRelay::interrupted() { return asked_to_stop; }

}  // namespace gpuprobe::trace
