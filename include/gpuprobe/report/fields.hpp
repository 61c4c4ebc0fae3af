#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "gpuprobe/util/names.hpp"

// Each record of the report lists its fields once, in `fields(self, visit)`, as
//
//     visit("json_key", self.member, "What it means.");
//
// JSON output and input, the schema and redaction are all visitors over those lists.
namespace gpuprobe::report {

/// A fourth argument for text that gpuprobe chooses itself, which redaction must leave alone even when the
/// user happens to be called "init" or "error".
struct Vocabulary {};
inline constexpr Vocabulary vocabulary;

/// A further argument for a key that format 1.0 lacks, and that the schema therefore does not require.
struct Added {};
inline constexpr Added added;

template <class Tag, class... Tags>
inline constexpr bool has_tag = (std::same_as<Tag, std::remove_cvref_t<Tags>> || ...);

template <class T>
concept Record = requires(T& record) {
  T::fields(record, [](auto&&...) {});
};

enum class Basis { measured, estimated };
constexpr auto names_of(Basis /*tag*/) { return std::array{"measured", "estimated"}; }

}  // namespace gpuprobe::report
