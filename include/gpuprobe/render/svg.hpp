#pragma once

#include "gpuprobe/render/document.hpp"

// Drawings for the HTML report. Positions are percentages, so that text keeps its size on any screen, and
// nothing is told by colour alone.
namespace gpuprobe::render {

std::string chart_svg(const Chart& chart);
std::string timeline_svg(const Timeline& timeline);

}  // namespace gpuprobe::render
