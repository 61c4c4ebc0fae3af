// Values that are stored and shown by name.
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::inline util {

/// An enumeration is stored by name, and gives its names in order through `names_of`.
template <class T>
concept Named = requires(T value) {
  names_of(value);
};

template <Named T>
constexpr std::string_view name_of(T value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

/// A small value that is stored as its text, such as an architecture.
template <class T>
concept StoredAsText = requires(const T& value) {
  value.str();
  T::parse("");
};

template <StoredAsText T>
Strings as_texts(const std::vector<T>& values) {
  Strings texts;
  for (const T& value : values) {
    texts.push_back(value.str());
  }
  return texts;
}

template <Named T>
std::optional<T> value_named(std::string_view name) {
  const auto& names = names_of(T{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == name) {
      return static_cast<T>(index);
    }
  }
  return std::nullopt;
}

/// An enumeration to which later versions add. A value that this version does not know keeps its name, so
/// that it can still be shown and saved, and equals none of the known ones.
template <Named T>
class Extensible {
 public:
  static constexpr const char* pattern = ".*";

  Extensible() = default;
  Extensible(T value) : known_(value) {}  // NOLINT(google-explicit-constructor): it stands in for T

  static std::optional<Extensible> parse(std::string_view name) {
    Extensible value;
    value.known_ = value_named<T>(name);
    if (!value.known_) {
      value.unknown_name_ = name;
    }
    return value;
  }

  [[nodiscard]] std::optional<T> known() const { return known_; }
  [[nodiscard]] std::string str() const { return known_ ? std::string(name_of(*known_)) : unknown_name_; }
  bool operator==(const Extensible&) const = default;
  bool operator==(T value) const { return known_ == value; }
  bool operator<(const Extensible& other) const { return str() < other.str(); }

 private:
  std::optional<T> known_;
  std::string unknown_name_;
};

}  // namespace gpuprobe::inline util
