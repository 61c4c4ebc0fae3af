// The drawings of a start for the HTML report. Each box has its name in it and in its tooltip.
#pragma once

#include "gpuprobe/render/document.hpp"

namespace gpuprobe::render {

std::string lanes_html(const Lanes& lanes);
std::string icicle_html(const Icicle& icicle);

}  // namespace gpuprobe::render
