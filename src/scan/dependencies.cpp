#include "gpuprobe/scan/dependencies.hpp"

#include <deque>
#include <map>
#include <set>

#include "gpuprobe/binary/elf.hpp"
#include "gpuprobe/binary/elf_file.hpp"
#include "gpuprobe/util/environment.hpp"

namespace gpuprobe::scan {
namespace {

/// Paths by name from ldconfig's cache, whose layout is that of glibc's dl-cache.h.
std::multimap<std::string, std::string> read_loader_cache() {
  constexpr std::size_t header_size = 48;
  constexpr std::size_t entry_size = 24;
  const std::string file = read_system_file("/etc/ld.so.cache", 64 * MiB).value_or("");
  const std::string_view cache =
      std::string_view(file).substr(std::min(file.find("glibc-ld.so.cache1.1"), file.size()));
  std::multimap<std::string, std::string> paths;
  const std::size_t count = cache.size() >= header_size
                                ? std::min<std::size_t>(value_at<std::uint32_t>(cache, 20),
                                                        (cache.size() - header_size) / entry_size)
                                : 0;
  for (std::size_t at = header_size; paths.size() < count; at += entry_size) {
    paths.emplace(string_at(cache, value_at<std::uint32_t>(cache, at + 4)),
                  string_at(cache, value_at<std::uint32_t>(cache, at + 8)));
  }
  return paths;
}

struct LoadedObject {
  fs::path path;
  binary::DynamicInfo info;
  /// The RPATH folders of the objects that led to this one.
  Strings inherited;
};

class Loader {
 public:
  Loader(const fs::path& program, const binary::ElfFile& elf) : program_(program), machine_(elf.machine()) {
    admit({program, elf.dynamic()});
  }

  Dependencies load_all() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const LoadedObject& object = waiting_.front();
      Strings rpath = object.info.runpath ? Strings() : folders(object.info.rpath, object.path);
      rpath.insert(rpath.end(), object.inherited.begin(), object.inherited.end());
      for (const auto& name : object.info.needed) {
        if (names_.insert(name).second) {
          load(name, object, rpath);
        }
      }
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] std::string expand(std::string text, const fs::path& object) const {
    const std::string processor = binary::machine_name(machine_);
    const std::string lib =
        path_exists("/usr/lib/" + processor + "-linux-gnu") ? "lib/" + processor + "-linux-gnu" : "lib64";
    for (const auto& [name, value] : {std::pair{"ORIGIN", object.parent_path().string()},
                                      std::pair{"LIB", lib}, std::pair{"PLATFORM", processor}}) {
      text = replace_all(replace_all(text, fmt::format("${{{}}}", name), value), fmt::format("${}", name),
                         value);
    }
    return text;
  }

  /// An empty entry means the working directory.
  [[nodiscard]] Strings folders(const std::optional<std::string>& list, const fs::path& object) const {
    Strings found;
    for (std::size_t at = 0; list && !list->empty() && at <= list->size();) {
      const std::size_t end = std::min(list->find_first_of(":;", at), list->size());
      found.push_back(end == at ? "." : expand(list->substr(at, end - at), object));
      at = end + 1;
    }
    return found;
  }

  [[nodiscard]] Strings candidates(const std::string& name, const LoadedObject& object,
                                   const Strings& rpath) const {
    if (contains(name, "/")) {
      return {expand(name, object.path)};
    }
    Strings paths;
    const auto add = [&](const Strings& list) {
      for (const auto& folder : list) {
        paths.push_back(fs::path(folder) / name);
      }
    };
    add(object.info.runpath ? Strings() : rpath);
    add(folders(get_variable("LD_LIBRARY_PATH"), program_));
    add(folders(object.info.runpath, object.path));
    if (!object.info.no_default_paths) {
      for (auto [entry, end] = cache_.equal_range(name); entry != end; ++entry) {
        paths.push_back(entry->second);
      }
      add(folders("/$LIB:/usr/$LIB:/lib64:/usr/lib64:/lib:/usr/lib", program_));
    }
    return paths;
  }

  void load(const std::string& name, const LoadedObject& object, const Strings& rpath) {
    for (const auto& path : candidates(name, object, rpath)) {
      if (const auto elf = binary::ElfFile::open(path); elf && elf->machine() == machine_) {
        result_.paths.push_back(tidy_path(fs::absolute(path)));
        return admit({fs::absolute(path), elf->dynamic(), rpath});
      }
    }
    // The driver's libraries come with the machine, and hold no device code that a program loads.
    if (!name.starts_with("libcuda.so") && !name.starts_with("libnvidia-")) {
      result_.missing.push_back(
          {name, fmt::format(
                     "{} needs it, and the loader would not find it; set LD_LIBRARY_PATH as for the program",
                     base_name(object.path.string()))});
    }
  }

  void admit(LoadedObject object) {
    if (object.info.soname) {
      names_.insert(*object.info.soname);
    }
    waiting_.push_back(std::move(object));
  }

  fs::path program_;
  int machine_;
  std::multimap<std::string, std::string> cache_ = read_loader_cache();
  std::set<std::string> names_;
  std::deque<LoadedObject> waiting_;
  Dependencies result_;
};

}  // namespace

Dependencies find_dependencies(const std::string& path) {
  const auto elf = binary::ElfFile::open(path);
  // A program's $ORIGIN is where it really lies; a library's is where it was found.
  return elf ? Loader(elf->interpreter() ? fs::canonical(path) : fs::absolute(path), *elf).load_all()
             : Dependencies();
}

}  // namespace gpuprobe::scan
