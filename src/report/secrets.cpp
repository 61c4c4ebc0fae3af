#include "gpuprobe/report/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace gpuprobe::report {
namespace {

constexpr std::string_view secret_mask = "<secret>";
constexpr std::string_view token_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

/// "--hf-token", "AWS_SECRET_ACCESS_KEY" and "apiKey" do; "--max-tokens" and "tokenizer" do not.
bool names_a_secret(std::string_view name) {
  constexpr std::array endings{"token",       "secret",        "password",  "passwd",     "passphrase",
                               "apikey",      "accesskey",     "secretkey", "privatekey", "credential",
                               "credentials", "authorization", "bearer",    "cookie"};
  constexpr std::array whole_words{"key", "auth", "pass", "pwd", "pw", "sig", "signature"};
  const Strings words = split(lower(name), "-_");
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    return std::any_of(endings.begin(), endings.end(),
                       [&](const char* ending) { return word.ends_with(ending); }) ||
           (&word == &words.back() &&
            std::find(whole_words.begin(), whole_words.end(), word) != whole_words.end());
  });
}

bool has_token_prefix(std::string_view word) {
  constexpr std::array prefixes{"ghp_", "gho_", "ghs_",     "ghu_",   "github_pat_", "glpat-",
                                "hf_",  "sk-",  "sk_live_", "xoxb-",  "xoxp-",       "AKIA",
                                "ASIA", "AIza", "eyJ",      "nvapi-", "pypi-",       "dckr_pat_"};
  const bool mixed = word.find_first_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos;
  return word.size() >= 16 && mixed && starts_with_any(word, prefixes);
}

bool looks_random(std::string_view word) {
  const bool digits = word.find_first_of("0123456789") != std::string_view::npos;
  const bool unbroken = std::all_of(word.begin(), word.end(), [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '+' || letter == '=';
  });
  return word.size() >= 32 && digits && unbroken;
}

std::string mask_url_credentials(std::string text) {
  for (auto at = text.find("://"); at != std::string::npos; at = text.find("://", at + 1)) {
    const std::size_t start = at + 3;
    const std::string_view authority =
        std::string_view(text).substr(start, text.find_first_of("/ '\"", start) - start);
    if (const auto end = authority.rfind('@'); end != std::string_view::npos) {
      text.replace(start, end, secret_mask);
    }
  }
  return text;
}

struct SecretRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The value that `name`, which ends at `from`, is given; empty if it is given none.
SecretRange value_after(std::string_view text, std::string_view name, std::size_t from) {
  const std::size_t begin = std::min(text.find_first_not_of("=: \t\"'", from), text.size());
  const std::string_view link = text.substr(from, begin - from);
  const bool assigned = contains(link, "=") || (contains(link, ":") && !contains(link, "::"));
  const bool follows = (name.starts_with('-') || lower(name) == "bearer") && !link.empty() &&
                       !text.substr(begin).starts_with('-');
  if (!assigned && !follows) {
    return {};
  }
  const bool quoted = link.ends_with('"') || link.ends_with('\'');
  const std::string_view unquoted_end = lower(name) == "authorization" ? "\"'\n" : " \t\n&;\"'";
  return {begin, std::min(text.find_first_of(quoted ? link.substr(link.size() - 1) : unquoted_end, begin),
                          text.size())};
}

}  // namespace

std::string mask_secrets(std::string_view text) {
  std::string masked;
  std::size_t done = 0;
  for (auto start = text.find_first_of(token_letters); start != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_not_of(token_letters, start), text.size());
    const std::string_view word = text.substr(start, end - start);
    SecretRange secret;
    if (has_token_prefix(word)) {
      const bool dotted = word.starts_with("eyJ");  // a JSON web token has three parts
      secret = {start, dotted ? std::min(text.find_first_of(" \t\n&;\"'", end), text.size()) : end};
    } else if (const SecretRange value = value_after(text, word, end);
               value.end > value.begin && names_a_secret(word)) {
      secret = value;
    }
    if (secret.end > secret.begin) {
      masked.append(text.substr(done, secret.begin - done)).append(secret_mask);
      done = secret.end;
    }
    start = text.find_first_of(token_letters, std::max(end, done));
  }
  return mask_url_credentials(masked.append(text.substr(done)));
}

void mask_secret_arguments(Strings& arguments) {
  bool expecting_secret = false;
  for (std::string& argument : arguments) {
    const auto equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const bool secret_name =
        name.find_first_not_of(token_letters) == std::string::npos && names_a_secret(name);
    if ((expecting_secret && !argument.starts_with("--")) || looks_random(argument)) {
      argument = secret_mask;
    } else if (equals != std::string::npos && (secret_name || looks_random(argument.substr(equals + 1)))) {
      argument.replace(equals + 1, std::string::npos, secret_mask);
    }
    expecting_secret = secret_name && equals == std::string::npos && argument.starts_with('-');
  }
}

}  // namespace gpuprobe::report
