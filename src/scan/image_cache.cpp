#include "gpuprobe/scan/image_cache.hpp"

#include <unistd.h>

#include <set>

#include "gpuprobe/cuda/variables.hpp"

namespace gpuprobe::scan {
namespace {

struct Account {
  std::optional<std::uint32_t> uid;
  std::set<std::uint32_t> groups;
  /// What container runtimes give a user that the image does not list.
  std::string home = "/";
};

/// The lines of /etc/passwd or /etc/group, each as its seven or four fields.
std::vector<Strings> records_of(const FileTree& tree, const char* path) {
  const FileTree::Node* node = tree.find(path);
  std::vector<Strings> records;
  for (const auto& line : split(node != nullptr && node->contents ? node->contents->document : "", "\n")) {
    Strings& fields = records.emplace_back(1);
    for (const char letter : line) {
      letter == ':' ? static_cast<void>(fields.emplace_back()) : fields.back().push_back(letter);
    }
    fields.resize(7);
  }
  return records;
}

Account account_of(const FileTree& tree, const std::string& setting) {
  const auto number = [](const std::string& text) { return parse_integer<std::uint32_t>(text); };
  std::string user = setting.substr(0, setting.find(':'));
  const std::string group = setting.substr(std::min(user.size() + 1, setting.size()));
  Account account{user == "root" ? 0 : number(user)};
  std::uint32_t primary = 0;
  for (const Strings& entry : records_of(tree, "etc/passwd")) {
    if (entry[0] == user || entry[2] == user) {
      account = {number(entry[2]), {}, entry[5]};
      primary = number(entry[3]).value_or(0);
      user = entry[0];
      break;
    }
  }
  account.groups = {number(group).value_or(primary)};
  for (const Strings& entry : records_of(tree, "etc/group")) {
    const Strings members = split(entry[3], ",");
    if (const auto gid = number(entry[2]);
        gid && (entry[0] == group || std::find(members.begin(), members.end(), user) != members.end())) {
      account.groups.insert(*gid);
    }
  }
  return account;
}

bool permits(const FileTree::Node& node, const Account& account, unsigned wanted) {
  const unsigned shift =
      node.ownership.uid == account.uid ? 6 : (account.groups.contains(node.ownership.gid) ? 3 : 0);
  return (node.ownership.mode >> shift & wanted) == wanted;
}

std::optional<std::string> image_write_obstacle(const FileTree& tree, const Account& account,
                                                const report::ContainerImage& image,
                                                const std::string& cache) {
  const auto refusal = [&](const std::string& path, const FileTree::Node& node, const char* verb) {
    return fmt::format("USER {} cannot {} /{} (owner {}, mode {:o}).", image.user.value_or(""), verb, path,
                       node.ownership.uid, node.ownership.mode);
  };
  const FileTree::Node root{.ownership = {0755}};
  const FileTree::Node* deepest = &root;
  std::string path;
  for (const auto& name : split(tree.resolve(cache + "/index"), "/")) {
    if (!permits(*deepest, account, X_OK)) {
      return refusal(path, *deepest, "enter");
    }
    const std::string next = path.empty() ? name : fmt::format("{}/{}", path, name);
    const FileTree::Node* node = tree.find(next);
    if (node == nullptr) {
      // A cache directory that was named and does not exist is a place for a volume.
      const bool mount_point = name != "index" && image.environment.contains("CUDA_CACHE_PATH");
      return mount_point || image.has_cache || permits(*deepest, account, W_OK)
                 ? std::nullopt
                 : std::optional(refusal(path, *deepest, "write"));
    }
    deepest = node;
    path = next;
  }
  return permits(*deepest, account, R_OK | W_OK) ? std::nullopt
                                                 : std::optional(refusal(path, *deepest, "write"));
}

}  // namespace

void describe_image_cache(const FileTree& tree, report::ContainerImage& image) {
  const Account account = account_of(tree, image.user.value_or("0"));
  Environment environment = image.environment;
  environment.emplace("HOME", account.home);
  image.cache_path = cuda::cache_directory(environment);
  if (image.cache_path) {
    image.has_cache = tree.find(*image.cache_path + "/index") != nullptr;
    image.cache_unwritable =
        account.uid > 0U ? image_write_obstacle(tree, account, image, *image.cache_path) : std::nullopt;
  }
}

}  // namespace gpuprobe::scan
