#include "gpuprobe/report/redact.hpp"

#include <algorithm>
#include <cctype>
#include <functional>

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/report/codec.hpp"
#include "gpuprobe/report/secrets.hpp"
#include "gpuprobe/util/sha256.hpp"

namespace gpuprobe::report {
namespace {

constexpr std::string_view user_mask = "<user>";

using Rewrite = std::function<std::string(std::string_view)>;

/// Applies `rewrite` to all text, or to all but gpuprobe's own vocabulary.
template <class T>
void rewrite_text(T& value, const Rewrite& rewrite, bool vocabulary_too) {
  if constexpr (is_a<T, std::optional>) {
    if (value) {
      rewrite_text(*value, rewrite, vocabulary_too);
    }
  } else if constexpr (is_a<T, std::vector>) {
    for (auto& item : value) {
      rewrite_text(item, rewrite, vocabulary_too);
    }
  } else if constexpr (is_a<T, std::map>) {
    for (auto& item : value) {
      rewrite_text(item.second, rewrite, vocabulary_too);
    }
  } else if constexpr (Record<T>) {
    T::fields(value, [&](const char* /*key*/, auto& field, const char* /*meaning*/, auto... tags) {
      if (vocabulary_too || !has_tag<Vocabulary, decltype(tags)...>) {
        rewrite_text(field, rewrite, vocabulary_too);
      }
    });
  } else if constexpr (std::same_as<T, std::string>) {
    value = rewrite(value);
  }
}

bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

std::string short_hash(std::string_view text) { return Sha256().add(text).finish().substr(0, 8); }

/// Replaces each `name` whose neighbours, NUL at either end of the text, pass `stands_alone`.
template <class Test>
std::string replace_where(std::string_view text, std::string_view name, std::string_view mask,
                          Test stands_alone) {
  std::string result;
  std::size_t done = 0;
  for (auto at = text.find(name); !name.empty() && at != std::string_view::npos;
       at = text.find(name, std::max(at + 1, done))) {
    const std::size_t end = at + name.size();
    if (stands_alone(at == 0 ? '\0' : text[at - 1], end == text.size() ? '\0' : text[end])) {
      result.append(text.substr(done, at - done)).append(mask);
      done = end;
    }
  }
  return result.append(text.substr(done));
}

/// Names that identify nobody, and that are also parts of ordinary paths and messages.
bool is_stock_name(std::string_view name) {
  constexpr std::array stock{"root", "nobody",   "user", "nvidia",   "cuda",
                             "gpu",  "gpuprobe", "app",  "localhost"};
  return std::find(stock.begin(), stock.end(), name) != stock.end();
}

std::string mask_name(std::string_view text, std::string_view name, std::string_view mask) {
  if (is_stock_name(name)) {
    return std::string(text);
  }
  return replace_where(text, name, mask, [&](char before, char after) {
    // A name of one or two letters is recognised only as a whole part of a path.
    return name.size() > 2 ? !is_alphanumeric(before) && !is_alphanumeric(after)
                           : before == '/' && (after == '/' || after == '\0');
  });
}

std::string mask_home(std::string_view text, std::string_view home) {
  while (home.ends_with('/')) {
    home.remove_suffix(1);
  }
  if (!home.starts_with('/') || home == "/tmp") {
    return std::string(text);
  }
  return replace_where(text, home, "~", [](char before, char after) {
    const auto continues_name = [](char letter) {
      return is_alphanumeric(letter) || letter == '.' || letter == '-' || letter == '_';
    };
    return !continues_name(before) && !continues_name(after);
  });
}

/// Other people's home directories name them too.
std::string mask_other_homes(std::string text) {
  constexpr std::string_view parent = "/home/";
  for (auto at = text.find(parent); at != std::string::npos; at = text.find(parent, at + 1)) {
    const std::size_t start = at + parent.size();
    const std::size_t end = std::min(text.find_first_of("/!:'\" ", start), text.size());
    if (end > start && (at == 0 || !is_alphanumeric(text[at - 1]))) {
      text.replace(start, end - start, user_mask);
    }
  }
  return text;
}

std::string mask_uuids(std::string text) {
  for (const std::string_view prefix : {"GPU-", "MIG-"}) {
    for (auto at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at + 1)) {
      const std::size_t start = at + prefix.size();
      const std::size_t end = std::min(text.find_first_not_of("0123456789abcdefABCDEF-", start), text.size());
      if (end - start >= 8) {
        text.replace(start, end - start, "#" + short_hash(lower(text.substr(start, end - start))));
      }
    }
  }
  return text;
}

}  // namespace

std::string mask_text(std::string_view text, const Identity& identity) {
  std::string masked = mask_uuids(std::string(text));
  for (const auto& home : identity.homes) {
    masked = mask_home(masked, home);
  }
  masked = mask_other_homes(masked);
  const std::string host_mask = "host-" + short_hash(identity.host);
  masked = mask_name(masked, identity.host, host_mask);
  masked = mask_name(masked, identity.host.substr(0, identity.host.find('.')), host_mask);
  for (const auto& user : identity.users) {
    masked = mask_name(masked, user, user_mask);
  }
  return mask_secrets(masked);
}

std::string unmask_path(std::string_view path, const Identity& identity) {
  const std::string plain =
      identity.users.empty() ? std::string(path) : replace_all(path, user_mask, identity.users.front());
  return plain.starts_with("~/") && !identity.homes.empty() ? identity.homes.front() + plain.substr(1)
                                                            : plain;
}

void redact(Report& report, const Identity& identity) {
  std::erase_if(report.environment,
                [](const auto& variable) { return !cuda::is_recorded_variable(variable.first); });
  mask_secret_arguments(report.arguments);
  if (report.run) {
    mask_secret_arguments(report.run->command);
  }
  const std::string host = report.host ? report.host->name : "";
  rewrite_text(
      report, [&](std::string_view text) { return mask_text(text, identity); }, false);
  if (report.host) {
    report.host->name = "host-" + short_hash(host);
  }
  report.redacted = true;
}

void normalize_text(Report& report) { rewrite_text(report, valid_utf8, true); }

}  // namespace gpuprobe::report
