#include "gpuprobe/report/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "gpuprobe/report/masks.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::report {
namespace {

using namespace std::string_view_literals;

/// A command's arguments are searched as one text, with this between them.
constexpr char argument_break = '\0';
constexpr std::string_view value_enders = " \t\n&;\"'\0"sv;
constexpr std::string_view decimal_digits = "0123456789";

bool is_name_letter(char letter) { return is_alphanumeric(letter) || letter == '_' || letter == '-'; }

bool has_digit(std::string_view text) { return text.find_first_of(decimal_digits) != std::string_view::npos; }

bool is_number(std::string_view text) {
  return text.find_first_not_of(decimal_digits) == std::string_view::npos;
}

bool is_capital(char letter) { return std::isupper(static_cast<unsigned char>(letter)) != 0; }

bool ends_with_any(std::string_view text, std::initializer_list<std::string_view> endings) {
  return any_where(endings, [&](std::string_view ending) { return text.ends_with(ending); });
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return includes(words, word);
}

bool is_program_file(std::string_view word) {
  return ends_with_any(word,
                       {".py", ".pyc", ".ipynb", ".sh", ".js", ".jl", ".so", ".cubin", ".fatbin", ".ptx"});
}

/// "--wandbKey" and "WANDB_KEY" both give "wandb" and "key".
Strings words_of_name(std::string_view name) {
  std::string spaced;
  for (const char letter : name) {
    const bool after_small_letter =
        !spaced.empty() && std::islower(static_cast<unsigned char>(spaced.back())) != 0;
    if (after_small_letter && is_capital(letter)) {
      spaced += '_';
    }
    spaced += letter;
  }
  return split(lower(spaced), "-_");
}

bool names_several_secrets(const Strings& words) {
  if (words.empty()) {
    return false;
  }
  const std::string joined = join(words, "");
  return ends_with_any(joined, {"secrets", "passwords", "apikeys", "accesskeys", "secretkeys", "authkeys",
                                "apitokens", "accesstokens", "authtokens"});
}

/// "--hf-token", "AWS_SECRET_ACCESS_KEY" and "apiKey" do; "--max-tokens" and "--token-file" do not.
bool names_a_secret(std::string_view name) {
  const Strings words = words_of_name(name);
  if (words.empty() || words.front() == "no" ||
      is_one_of(words.back(), {"file", "path", "dir", "stdin", "limit", "count", "length", "budget"})) {
    return false;
  }
  const bool has_secret_word = any_where(words, [](const std::string& word) {
    return ends_with_any(
        word, {"token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey",
               "privatekey", "credential", "credentials", "authorization", "bearer", "cookie"});
  });
  return has_secret_word || names_several_secrets(words) ||
         is_one_of(words.back(), {"key", "auth", "pass", "pwd", "pw", "sig", "signature"});
}

/// "file", "dir" and "multi" come before the digests in an image's history.
bool names_a_revision(std::string_view name) {
  const Strings words = words_of_name(name);
  return !words.empty() &&
         is_one_of(words.back(), {"revision", "rev",     "commit",   "ref",  "checkout", "hard",   "branch",
                                  "tag",      "version", "sha",      "sha1", "sha256",   "sha512", "md5",
                                  "hash",     "digest",  "checksum", "file", "dir",      "multi"});
}

std::size_t longest_unbroken_run(std::string_view word) {
  std::size_t longest = 0;
  for (const std::string& run : split(word, "-_")) {
    longest = std::max(longest, run.size());
  }
  return longest;
}

/// `with_extension` is the word together with any dotted parts that follow it.
bool has_token_shape(std::string_view word, std::string_view with_extension) {
  if (word.size() < 16 || !(has_digit(word) || any_where(word, is_capital))) {
    return false;
  }
  if (starts_with_any(word, {"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk_live_", "sk-proj-",
                             "sk-ant-", "xoxb-", "xoxp-", "AIza", "eyJ", "nvapi-", "dckr_pat_"})) {
    return true;
  }
  // The names of scripts and models begin in these ways too, but are made of short words.
  return starts_with_any(word, {"hf_", "sk-", "pypi-", "AKIA", "ASIA"}) && longest_unbroken_run(word) >= 20 &&
         !is_program_file(with_extension);
}

/// A sentence that quotes a masked command may put its punctuation after the mask.
bool is_masked_already(std::string_view value) {
  return is_mask(value.substr(0, value.find_last_not_of(".,:)`") + 1));
}

/// Part of the text that is being searched.
struct Extent {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] bool empty() const { return end <= begin; }
};

enum class TextKind { any, command };

/// What stands between a name and its value, as in `KEY']='value'` or `--key value`.
struct Link {
  enum class Sign { none, blank, equals, colon, comma };

  Sign sign = Sign::none;
  bool quoted_name = false;
  /// The quote that opens the value, with the backslashes before it.
  std::string_view quote;
  std::size_t value_begin = 0;
};

class SecretFinder {
 public:
  SecretFinder(std::string_view text, TextKind kind) : text_(text), kind_(kind) {}

  /// In order, and without overlaps.
  std::vector<Extent> find_all() {
    std::vector<Extent> secrets;
    for (Extent word = word_from(0); !word.empty();) {
      const Extent secret = secret_at(word);
      std::size_t next = word.end;
      if (!secret.empty()) {
        next = std::max(next, secret.end);
        if (!is_masked_already(part(secret))) {
          secrets.push_back(secret);
        }
      }
      previous_word_ = part(word);
      logs_in_ = logs_in_ || is_one_of(previous_word_, {"login", "sshpass"});
      const Extent following = word_from(next);
      if (part({next, following.begin}).find_first_of(";&|\n") != std::string_view::npos) {
        logs_in_ = false;
      }
      word = following;
    }
    return secrets;
  }

 private:
  [[nodiscard]] std::string_view part(Extent extent) const {
    return text_.substr(extent.begin, extent.end - extent.begin);
  }
  [[nodiscard]] char letter_at(std::size_t at) const {
    return at < text_.size() ? text_[at] : argument_break;
  }
  [[nodiscard]] char letter_before(std::size_t at) const { return at == 0 ? argument_break : text_[at - 1]; }
  [[nodiscard]] std::size_t skip(std::string_view letters, std::size_t from) const {
    return std::min(text_.find_first_not_of(letters, from), text_.size());
  }
  [[nodiscard]] Extent up_to(std::string_view enders, std::size_t from) const {
    return {from, std::min(text_.find_first_of(enders, from), text_.size())};
  }
  [[nodiscard]] Extent rest_of_argument(std::size_t from) const { return up_to({&argument_break, 1}, from); }

  [[nodiscard]] Extent word_from(std::size_t from) const {
    const auto* begin = std::find_if(text_.begin() + from, text_.end(), is_name_letter);
    const auto* end = std::find_if_not(begin, text_.end(), is_name_letter);
    return {static_cast<std::size_t>(begin - text_.begin()), static_cast<std::size_t>(end - text_.begin())};
  }

  /// The word with the dotted parts that follow it: "--db.password", "train.py" or a JSON web token.
  [[nodiscard]] Extent dotted(Extent word) const {
    while (letter_at(word.end) == '.' && is_name_letter(letter_at(word.end + 1))) {
      word.end = word_from(word.end).end;
    }
    return word;
  }

  /// Whether the word ends an option, such as "--token" or "--db.password".
  [[nodiscard]] bool is_option(Extent word) const {
    std::size_t begin = word.begin;
    while (is_name_letter(letter_before(begin)) || letter_before(begin) == '.') {
      --begin;
    }
    return text_[begin] == '-';
  }

  /// The secret that `word` is or introduces.
  [[nodiscard]] Extent secret_at(Extent word) const {
    const std::string_view name = part(word);
    if (text_.substr(word.end).starts_with("://")) {
      return url_credentials(word.end + "://"sv.size());
    }
    if (name.size() >= 16 && has_token_shape(name, part(dotted(word)))) {
      return name.starts_with("eyJ") ? dotted(word) : word;
    }
    const Link link = link_after(word);
    if (link.sign != Link::Sign::none && names_a_secret(name)) {
      return named_value(word, link);
    }
    if (kind_ != TextKind::command) {
      return {};
    }
    if (link.sign != Link::Sign::none && is_one_of(name, {"-u", "--user", "--proxy-user"})) {
      return password_after_user(value_of(word, link));
    }
    if (link.sign == Link::Sign::blank && name == "-p" && logs_in_) {
      return value_of(word, link);
    }
    return random_key(word);
  }

  [[nodiscard]] Link link_after(Extent name) const {
    Link link;
    const std::size_t name_end = skip("\\\"']", name.end);
    link.quoted_name = name_end != name.end;
    std::size_t at = skip(" \t", name_end);
    if (letter_at(at) == '=') {
      link.sign = Link::Sign::equals;
      at = skip("=>", at);
    } else if (letter_at(at) == ':' && letter_at(at + 1) != ':') {
      link.sign = Link::Sign::colon;
      ++at;
    } else if (letter_at(at) == ',' && link.quoted_name) {
      link.sign = Link::Sign::comma;
      ++at;
    } else if (at < text_.size() && text_[at] == argument_break) {
      return {.sign = Link::Sign::blank, .value_begin = at + 1};
    } else if (at != name_end) {
      link.sign = Link::Sign::blank;
    }
    at = skip(" \t", at);
    const std::size_t quote_begin = skip("[", at);
    const std::size_t quote_at = skip("\\", quote_begin);
    link.value_begin = at;
    if (letter_at(quote_at) == '"' || letter_at(quote_at) == '\'') {
      link.quote = part({quote_begin, quote_at + 1});
      link.value_begin = quote_at + 1;
    }
    return link;
  }

  [[nodiscard]] Extent value_of(Extent name, const Link& link) const {
    const std::size_t begin = link.value_begin;
    if (letter_before(begin) == argument_break) {
      return rest_of_argument(begin);
    }
    // An argument "NAME=..." is all value, unless it is a script for a shell's -c.
    const bool opens_argument = letter_before(name.begin) == argument_break || is_option(name);
    const bool is_script = previous_word_.starts_with('-') && previous_word_.ends_with('c');
    const bool among_arguments = contains(text_, {&argument_break, 1});
    if (among_arguments && opens_argument && !is_script && link.sign == Link::Sign::equals &&
        link.quote.empty() && !has_blank_before(name)) {
      return rest_of_argument(begin);
    }
    if (!link.quote.empty()) {
      return {begin, std::min(text_.find(link.quote, begin), rest_of_argument(begin).end)};
    }
    if (is_one_of(lower(part(name)), {"authorization", "cookie"})) {
      return up_to("\"'\n\0"sv, begin);
    }
    return up_to(value_enders, begin);
  }

  /// Whether the argument that holds `word` has a blank before it.
  [[nodiscard]] bool has_blank_before(Extent word) const {
    const std::size_t found = text_.find_last_of(" \t\n\0"sv, word.begin);
    return found != std::string_view::npos && text_[found] != argument_break;
  }

  [[nodiscard]] Extent named_value(Extent name, const Link& link) const {
    const Extent value = value_of(name, link);
    const std::string_view given = part(value);
    bool is_secret = true;
    if (link.sign == Link::Sign::blank) {
      // A flag takes no value, so what follows it may be the next option or the script.
      const bool is_next_option = given.starts_with("--") || (given.starts_with('-') && given.size() == 2);
      is_secret =
          (is_option(name) || lower(part(name)) == "bearer") && !is_next_option && !is_program_file(given);
    } else if (link.sign == Link::Sign::comma) {
      is_secret = !link.quote.empty() && (is_option(name) || part(name) != lower(part(name)));
    } else if (link.sign == Link::Sign::colon && kind_ == TextKind::any && !link.quoted_name) {
      // Outside a command, a colon is mostly followed by a line number or a sentence.
      is_secret =
          given.size() >= 16 || (has_digit(given) && !is_number(given.substr(0, given.find_first_of(".,)"))));
    }
    if (!is_secret) {
      return {};
    }
    if (link.sign == Link::Sign::blank && names_several_secrets(words_of_name(part(name)))) {
      return with_further_values(value);
    }
    return value;
  }

  /// Extends `value` over the words after it, up to the next option or script.
  [[nodiscard]] Extent with_further_values(Extent value) const {
    while (value.end < text_.size() && (text_[value.end] == ' ' || text_[value.end] == argument_break)) {
      const Extent next = up_to(value_enders, value.end + 1);
      if (next.empty() || !is_alphanumeric(text_[next.begin]) || is_program_file(part(next))) {
        break;
      }
      value.end = next.end;
    }
    return value;
  }

  /// In "bob:password", but not in a container's "1000:1000" or in Python's "app.py:main".
  [[nodiscard]] Extent password_after_user(Extent value) const {
    const std::size_t colon = part(value).find(':');
    if (colon == std::string_view::npos) {
      return {};
    }
    const std::string_view user = part(value).substr(0, colon);
    if (is_program_file(user) || (!user.empty() && is_number(user))) {
      return {};
    }
    return {value.begin + colon + 1, value.end};
  }

  [[nodiscard]] Extent url_credentials(std::size_t begin) const {
    const std::string_view url = part(up_to(" \t\n\"'\0"sv, begin));
    const std::string_view authority = url.substr(0, url.find('/'));
    if (const std::size_t at_sign = authority.rfind('@'); at_sign != std::string_view::npos) {
      return url.substr(at_sign).starts_with("@sha256:") ? Extent{} : Extent{begin, begin + at_sign};
    }
    // A colon that no port follows begins a password with a slash in it.
    const std::size_t colon = authority.rfind(':');
    const std::size_t at_sign = url.rfind('@');
    if (colon == std::string_view::npos || at_sign == std::string_view::npos) {
      return {};
    }
    const std::string_view port = authority.substr(colon + 1);
    return parse_integer<std::uint16_t>(port) ? Extent{} : Extent{begin, begin + at_sign};
  }

  /// A long run of letters and digits that is neither part of a path nor a revision.
  [[nodiscard]] Extent random_key(Extent word) const {
    while (letter_at(word.end) == '+') {
      word.end = is_name_letter(letter_at(word.end + 1)) ? word_from(word.end).end : word.end + 1;
    }
    const std::string_view key = part(word);
    if (key.size() < 32 || !has_digit(key) || key.find_first_of("-_") != std::string_view::npos) {
      return {};
    }
    const char before = letter_before(word.begin);
    const bool in_path =
        before == '/' || before == '@' || letter_at(word.end) == '/' || dotted(word).end != word.end;
    if (in_path || names_a_revision(previous_word_)) {
      return {};
    }
    return {word.begin, skip("=", word.end)};
  }

  std::string_view text_;
  TextKind kind_;
  std::string_view previous_word_;
  /// Whether the current command is one whose -p takes a password.
  bool logs_in_ = false;
};

std::string replace_secrets(std::string_view text, TextKind kind, const MaskFor& mask_for) {
  std::string masked;
  std::size_t done = 0;
  for (const Extent secret : SecretFinder(text, kind).find_all()) {
    masked.append(text.substr(done, secret.begin - done));
    // A list of secrets stays as many arguments as it was.
    Strings masks;
    for (const std::string& value :
         split(text.substr(secret.begin, secret.end - secret.begin), {&argument_break, 1})) {
      masks.push_back(mask_for(value));
    }
    masked.append(join(masks, {&argument_break, 1}));
    done = secret.end;
  }
  return masked.append(text.substr(done));
}

}  // namespace

std::string mask_secrets(std::string_view text, const MaskFor& mask_for) {
  return replace_secrets(text, TextKind::any, mask_for);
}

std::string mask_secrets_in_command(std::string_view line) {
  return replace_secrets(line, TextKind::command,
                         [](std::string_view /*secret*/) { return mask_text(Mask::secret); });
}

void mask_secret_arguments(Strings& arguments) {
  std::string joined;
  for (const std::string& argument : arguments) {
    joined.append(argument).push_back(argument_break);
  }
  const std::string masked = mask_secrets_in_command(joined);
  arguments.assign(1, "");
  for (const char letter : masked) {
    if (letter == argument_break) {
      arguments.emplace_back();
    } else {
      arguments.back() += letter;
    }
  }
  arguments.pop_back();
}

}  // namespace gpuprobe::report
