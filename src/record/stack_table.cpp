#include "gpuprobe/record/stack_table.hpp"

namespace gpuprobe::record {

int StackTable::intern(const Frame& frame) {
  const std::hash<std::string> hash_of;
  const std::size_t hash = hash_of(frame.function) + 3 * hash_of(frame.file) + 5 * hash_of(frame.subject) +
                           static_cast<std::size_t>(frame.line);
  const auto [first, last] = frames_.equal_range(hash);
  for (auto known = first; known != last; ++known) {
    if (this->frame(known->second) == frame) {
      return known->second;
    }
  }
  const auto position = static_cast<int>(recording_.frames.size());
  recording_.frames.push_back(frame);
  frames_.emplace(hash, position);
  return position;
}

int StackTable::intern(const Wait& wait) {
  const auto [known, is_new] = waits_.emplace(wait, static_cast<int>(recording_.waits.size()));
  if (is_new) {
    recording_.waits.push_back(wait);
  }
  return known->second;
}

StackId StackTable::stack_of(const std::vector<int>& frames) {
  constexpr std::size_t most_nodes = 1'000'000;
  StackId stack = no_stack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const std::uint64_t key =
        static_cast<std::uint64_t>(stack + 1) << 32U | static_cast<std::uint32_t>(*frame);
    const auto known = nodes_.find(key);
    if (known != nodes_.end()) {
      stack = known->second;
      continue;
    }
    if (nodes_.size() >= most_nodes) {
      break;
    }
    recording_.stacks.push_back({stack, *frame});
    stack = static_cast<StackId>(recording_.stacks.size() - 1);
    nodes_.emplace(key, stack);
  }
  return stack;
}

}  // namespace gpuprobe::record
