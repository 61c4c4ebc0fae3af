#pragma once

#include "gpuprobe/render/document.hpp"

// Fixed-width layout. The results are printable, and each line ends with a newline.
namespace gpuprobe::render {

inline constexpr std::size_t text_width = 80;

/// Breaks at spaces. The first line starts with `lead`, and the rest with as many spaces, or with `indent` of
/// them.
std::string wrap_text(std::string_view text, const std::string& lead = "",
                      std::optional<std::size_t> indent = std::nullopt);
std::string table_text(const Table& table);
std::string chart_text(const Chart& chart);
/// A bar of `width` columns at full length.
std::string bar_text(double length, std::size_t width);

}  // namespace gpuprobe::render
