#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>

// Each record of the report lists its fields once, in `fields(self, visit)`, as
//
//     visit("json_key", self.member, "What it means.");
//
// JSON output and input, the schema and redaction are all visitors over those lists.
namespace gpuprobe {

/// A fourth argument for text that gpuprobe chooses itself, which redaction must leave alone even when the
/// user happens to be called "init" or "error".
struct Vocabulary {};
inline constexpr Vocabulary vocabulary;

template <class T>
concept Record = requires(T& record) {
  T::fields(record, [](auto&&...) {});
};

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
concept Spelled = requires(const T& value) {
  value.str();
  T::parse("");
};

enum class Basis { measured, estimated };
constexpr auto names_of(Basis /*tag*/) { return std::array{"measured", "estimated"}; }

}  // namespace gpuprobe
