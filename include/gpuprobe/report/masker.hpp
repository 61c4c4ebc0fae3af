#pragma once

#include <map>
#include <set>

#include "gpuprobe/report/masks.hpp"
#include "gpuprobe/report/redact.hpp"

namespace gpuprobe::report {

/// Masks the texts of one report, so that a name has the same mask everywhere and two names never share one.
/// All text must be valid UTF-8. Give it the data first, because prose is masked by what it quotes.
class Masker {
 public:
  /// `file_paths` tell which of several home directories need masks of their own.
  Masker(const Identity& identity, const Strings& file_paths);

  /// Notes text that is published as it is, such as a label. Its words stay in prose too.
  void note_published(std::string_view text);

  /// A path, a name or any other text that gpuprobe did not word.
  std::string data(std::string_view text);
  /// The same for data that prose does not quote.
  std::string unquoted_data(std::string_view text);
  void arguments(Strings& words);
  /// Sentences, in which a user called "driver" must not cost the word "driver".
  std::string prose(std::string_view text);
  /// A line to paste. Masks are quoted, and a home directory still expands.
  std::string shell_line(std::string_view line);

 private:
  enum class Reach { every_name, names_in_paths };
  struct Home {
    std::string path;
    std::string mask;
  };

  std::string masked(std::string_view text, Reach reach);
  std::string masked_with_quotations(std::string_view text);
  void note_quotable(std::string_view text);
  std::string numbered(Mask mask, std::string_view value);
  [[nodiscard]] std::string mask_own_homes(std::string text) const;
  std::string mask_other_homes(std::string text);
  [[nodiscard]] bool is_name_at(std::string_view text, std::size_t at, std::string_view name,
                                Reach reach) const;

  Strings users_;
  /// From a host's name, in full or without its domain, to its mask. Longer names come first.
  std::map<std::string, std::string, std::greater<>> hosts_;
  std::vector<Home> homes_;
  std::map<Mask, std::map<std::string, std::size_t, std::less<>>> numbers_;
  std::set<std::string, std::less<>> published_;
  /// Data with a name that stands outside any path: from how prose would leave it, to how it must read.
  std::map<std::string, std::string, std::greater<>> quotations_;
};

}  // namespace gpuprobe::report
