#include "gpuprobe/analyse/call_tree.hpp"

#include "gpuprobe/analyse/tally.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// A frame as it is shown. An import stands for importlib's frames and the module's body.
struct ShownFrame {
  std::string name;
  bool import = false;

  auto operator<=>(const ShownFrame&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// The outermost first.
std::vector<ShownFrame> shown_frames(const Recording& recording, StackId python, StackId native) {
  std::vector<ShownFrame> shown;
  const auto add = [&](const Frame& frame) {
    const std::string file = base_name(frame.file);
    shown.push_back({frame.function.empty() || frame.function == "<module>"
                         ? file
                         : fmt::format("{} ({})", frame.function, file)});
  };
  const std::vector<const Frame*> python_frames = recording.frames_of(python);
  for (auto next = python_frames.rbegin(); next != python_frames.rend(); ++next) {
    const Frame& frame = **next;
    const bool module_body = frame.function == "<module>" && !shown.empty() && shown.back().import;
    if (frame.function == cuda::import_function && !frame.subject.empty()) {
      shown.push_back({"import " + frame.subject, true});
    } else if (!module_body && !is_import_machinery(frame)) {
      add(frame);
    }
  }
  const std::vector<const Frame*> native_frames = recording.frames_of(native);
  for (auto next = native_frames.rbegin(); next != native_frames.rend(); ++next) {
    if (python_frames.empty() || !is_interpreter_object((*next)->file)) {
      add(**next);
    }
  }
  return shown;
}

struct TreeNode {
  Millis time{};
  std::map<ShownFrame, TreeNode> children;
};

void flatten(const TreeNode& node, int depth, Millis smallest,
             std::vector<CallNode>& nodes) {  // NOLINT(misc-no-recursion)
  std::vector<const std::pair<const ShownFrame, TreeNode>*> children;
  for (const auto& child : node.children) {
    if (child.second.time >= smallest) {
      children.push_back(&child);
    }
  }
  std::stable_sort(children.begin(), children.end(),
                   [](const auto* a, const auto* b) { return a->second.time > b->second.time; });
  for (const auto* child : children) {
    nodes.push_back({depth, child->first.name, child->first.import, child->second.time});
    flatten(child->second, depth + 1, smallest, nodes);
  }
}

void add_stack_spans(const Recording& recording, int pid, const Thread& thread,
                     std::vector<StackSpan>& spans) {
  constexpr double shortest_share = 0.002;
  std::vector<StackSpan> open;
  Millis reached{};
  const auto close_from = [&](std::size_t depth) {
    for (; open.size() > depth; open.pop_back()) {
      open.back().duration = reached - open.back().start;
      if (open.back().duration >= shortest_share * recording.wall) {
        spans.push_back(open.back());
      }
    }
  };
  for_each_sample(thread, recording.wall, [&](const ThreadSample& sample, Millis end) {
    const std::vector<ShownFrame> frames = shown_frames(recording, sample.python, sample.native);
    std::size_t same = 0;
    while (same < std::min(open.size(), frames.size()) && open[same].name == frames[same].name) {
      ++same;
    }
    close_from(same);
    for (std::size_t depth = same; depth < frames.size(); ++depth) {
      open.push_back({pid, thread.tid, static_cast<int>(depth), frames[depth].name, sample.at});
    }
    reached = end;
  });
  close_from(0);
}

}  // namespace

std::vector<CallNode> CallTree::nodes() const {
  constexpr std::size_t deepest = 40;
  constexpr double smallest_share = 0.005;
  TreeNode root;
  for (const auto& [stacks, time] : times_) {
    std::vector<ShownFrame> frames = shown_frames(recording_, stacks.first, stacks.second);
    frames.resize(std::min(frames.size(), deepest));
    TreeNode* node = &root;
    root.time += time;
    for (const ShownFrame& frame : frames) {
      node = &node->children[frame];
      node->time += time;
    }
  }
  std::vector<CallNode> nodes;
  flatten(root, 0, smallest_share * root.time, nodes);
  return nodes;
}

std::vector<StackSpan> stack_spans_of(const Recording& recording,
                                      const std::vector<std::pair<std::size_t, int>>& threads) {
  constexpr std::size_t most_spans = 3000;
  std::vector<StackSpan> spans;
  for (const auto& [position, tid] : threads) {
    const Process& process = recording.processes[position];
    if (const Thread* thread =
            first_where(process.threads, [wanted = tid](const Thread& one) { return one.tid == wanted; })) {
      add_stack_spans(recording, process.pid, *thread, spans);
    }
  }
  keep_costliest(spans, &StackSpan::duration, most_spans);
  std::sort(spans.begin(), spans.end(), [](const StackSpan& a, const StackSpan& b) {
    return std::tie(a.tid, a.start, a.depth) < std::tie(b.tid, b.start, b.depth);
  });
  return spans;
}

}  // namespace gpuprobe::analyse
