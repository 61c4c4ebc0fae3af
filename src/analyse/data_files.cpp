#include "gpuprobe/analyse/data_files.hpp"

#include <set>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

bool is_named_like_weights(const std::string& path) {
  static const Strings endings =
      split(".safetensors .bin .pt .pth .ckpt .gguf .onnx .onnx_data .h5 .engine .plan .msgpack .pb", " ");
  return any_where(endings, [&](const std::string& ending) { return path.ends_with(ending); });
}

Millis distance_from(const Interval& interval, Millis time) {
  return std::max({interval.start - time, time - interval.end, Millis{}});
}

}  // namespace

std::optional<Storage> storage_of(const Recording& recording, const std::string& path) {
  const MountFacts* mount = recording.mount_of(path);
  return mount != nullptr ? std::optional(Storage{mount->point, mount->type, mount->network || mount->fuse})
                          : std::nullopt;
}

void DataFiles::add_use(int pid, const Interval& time, DataFile& file) {
  constexpr Millis longest_gap(50);
  Interval& span = spans_.try_emplace(file.path, time).first->second;
  span = {std::min(span.start, time.start), std::max(span.end, time.end)};
  std::vector<Use>& uses = uses_[pid];
  if (!uses.empty() && uses.back().file == &file &&
      distance_from(uses.back().time, time.start) <= longest_gap) {
    uses.back().time.end = std::max(uses.back().time.end, time.end);
  } else {
    uses.push_back({time, &file});
  }
}

void DataFiles::add_reads(const Process& process) {
  // A program that only dips into a mapped file spends its time on something else.
  constexpr double slowest_bytes_per_ms = 20'000;
  for (const FileRead& read : process.reads) {
    if (!read.data) {
      continue;
    }
    DataFile& file = files_.try_emplace(read.file, DataFile{read.file}).first->second;
    file.bytes += read.bytes;
    file.mapped = file.mapped || read.tid == 0;
    disk_bytes_[read.file] += read.disk_bytes;
    const Millis reading(
        std::min(static_cast<double>(read.bytes) / slowest_bytes_per_ms, (read.end - read.start).count()));
    add_use(process.pid, {read.end - reading, read.end}, file);
  }
}

void DataFiles::add_uploads(const Recording& recording) {
  constexpr std::uint64_t smallest_tensor = 64 * KiB;
  std::set<std::string> mapped;
  std::map<std::string, std::uint64_t> pinned_bytes;
  for (const Call& call : recording.calls) {
    if (call.kind != CallKind::upload || (call.sources.empty() && call.bytes < smallest_tensor)) {
      continue;
    }
    const int pid = program_of(recording, call).pid;
    std::string path;
    if (!call.sources.empty()) {
      path = call.sources.front().path;
      mapped.insert(path);
    } else if (const DataFile* read = nearest(pid, call.start)) {
      // What was read into memory first is taken to be that file's, as long as it is no more than was read.
      const bool fits =
          read->gpu_bytes + call.bytes <= read->bytes + read->bytes / 10 && !mapped.contains(read->path);
      path = fits && is_named_like_weights(read->path) ? read->path : "";
    }
    if (path.empty()) {
      continue;
    }
    DataFile& file = files_.try_emplace(path, DataFile{path}).first->second;
    file.gpu_bytes += call.bytes;
    pinned_bytes[path] += call.pinned ? call.bytes : 0;
    file.memory = 2 * pinned_bytes[path] > file.gpu_bytes ? HostMemory::pinned : HostMemory::pageable;
    add_use(pid, {call.start, end_of_call(recording, call)}, file);
  }
  // Copies are counted exactly, and resident pages only now and then.
  for (const auto& path : mapped) {
    files_[path].mapped = true;
    files_[path].bytes = files_[path].gpu_bytes;
  }
}

DataFiles::DataFiles(const Recording& recording) {
  for (const Process& process : recording.processes) {
    add_reads(process);
  }
  add_uploads(recording);
  for (auto& [path, file] : files_) {
    file.weights = file.gpu_bytes != 0 || is_named_like_weights(path);
    file.page_cache = 2 * disk_bytes_[path] < file.bytes;
    file.storage = storage_of(recording, path);
    const Seconds span = spans_[path].end - spans_[path].start;
    if (span.count() > 0) {
      file.bytes_per_second = static_cast<double>(file.bytes) / span.count();
    }
  }
}

const DataFile* DataFiles::nearest(int pid, Millis time) const {
  const auto uses = uses_.find(pid);
  if (uses == uses_.end()) {
    return nullptr;
  }
  return std::min_element(uses->second.begin(), uses->second.end(),
                          [&](const Use& a, const Use& b) {
                            return distance_from(a.time, time) < distance_from(b.time, time);
                          })
      ->file;
}

const DataFile* DataFiles::in_use(int pid, Millis time) const {
  const auto uses = uses_.find(pid);
  const Use* use = uses == uses_.end() ? nullptr : first_where(uses->second, [&](const Use& one) {
    return one.time.start <= time && time < one.time.end;
  });
  return use != nullptr ? use->file : nullptr;
}

const DataFile* DataFiles::find(const std::string& path) const {
  const auto found = files_.find(path);
  return found != files_.end() ? &found->second : nullptr;
}

std::string DataFiles::paged_in(const Process& process, Millis time) {
  constexpr Millis longest_fault = Seconds(2);
  const FileRead* likeliest = nullptr;
  // The first look counts the libraries' pages from the very start, so data files come before them.
  const auto weight = [&](const FileRead& read) {
    return std::tuple(-distance_from({read.start, read.end}, time), read.data, read.bytes);
  };
  for (const FileRead& read : process.reads) {
    const bool near = read.tid == 0 && distance_from({read.start, read.end}, time) < longest_fault;
    if (near && (likeliest == nullptr || weight(read) > weight(*likeliest))) {
      likeliest = &read;
    }
  }
  return likeliest != nullptr ? likeliest->file : "";
}

}  // namespace gpuprobe::analyse
