#include "gpuprobe/report/codec.hpp"

#include <algorithm>

#include "gpuprobe/util/json_span.hpp"

namespace gpuprobe::report {
namespace {

void append_pretty(std::string& out, const OrderedJson& json, std::size_t depth) {
  if (!json.is_structured() || json.empty()) {
    out += json.dump(-1, ' ', true);  // ASCII survives shells and editors that guess an encoding
    return;
  }
  const bool one_line =
      json.is_array() && std::all_of(json.begin(), json.end(), [](const OrderedJson& item) {
        return item.is_primitive() && (!item.is_string() || item.get_ref<const std::string&>().size() < 16);
      });
  out += json.is_array() ? '[' : '{';
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) {
      out += one_line ? ", " : ",";
    }
    if (!one_line) {
      out.append("\n").append(2 * (depth + 1), ' ');
    }
    if (json.is_object()) {
      out.append(OrderedJson(item.key()).dump(-1, ' ', true)).append(": ");
    }
    append_pretty(out, item.value(), depth + 1);
  }
  if (!one_line) {
    out.append("\n").append(2 * depth, ' ');
  }
  out += json.is_array() ? ']' : '}';
}

}  // namespace

std::string pretty_json(const OrderedJson& json) {
  std::string out;
  append_pretty(out, json, 0);
  return out + "\n";
}

Json parse_json(std::string_view text) {
  JsonSpan span;
  span.feed(text);
  if (span.deepest() > deepest_json) {
    throw Error("refused: its JSON nests more than {} deep", deepest_json);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    const std::string_view cause = message.substr(message.find(' ') + 1);
    throw Error("not valid JSON: {}", cause.substr(0, cause.find("; last read")));
  }
}

}  // namespace gpuprobe::report
