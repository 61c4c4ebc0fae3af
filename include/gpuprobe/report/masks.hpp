// The marks that stand for hidden names in a redacted report, and what a masked path may have been.
#pragma once

#include <string>
#include <string_view>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::report {

enum class Mask { user, secret, home };

/// "<user>" for the first distinct value of its kind, "<user2>" for the second.
std::string mask_text(Mask mask, std::size_t number = 1);
/// "host-" and a hash, which is the same in every report.
std::string host_mask(std::string_view host);

/// The length of the mask in angle brackets that `text` begins with; 0 if there is none.
std::size_t mask_length(std::string_view text);
inline bool is_mask(std::string_view text) { return !text.empty() && mask_length(text) == text.size(); }

/// A path as a redacted report has it.
class MaskedPath {
 public:
  explicit MaskedPath(std::string_view path);

  [[nodiscard]] bool has_masks() const { return in_home_ || has_wildcards_; }
  [[nodiscard]] bool hides_secret() const { return hides_secret_; }
  /// Whether redaction could have made it from `path`, for some user on some host.
  [[nodiscard]] bool fits(std::string_view path) const;
  /// The files on this machine that it fits, with "~" standing for any of `homes`.
  [[nodiscard]] Strings expand(const Strings& homes) const;

 private:
  /// Without the home directory.
  std::string glob_;
  bool in_home_ = false;
  bool has_wildcards_ = false;
  bool hides_secret_ = false;
  bool ends_in_secret_ = false;
};

}  // namespace gpuprobe::report
