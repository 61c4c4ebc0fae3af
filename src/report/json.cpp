#include "gpuprobe/report/json.hpp"

#include "gpuprobe/report/codec.hpp"

namespace gpuprobe::report {

std::string report_to_json(const Report& report) { return pretty_json(encode(report)); }

std::string reformat_json(std::string_view text) { return pretty_json(OrderedJson::parse(text)); }

Report report_from_json(std::string_view text, std::vector<PassedOver>* passed_over) {
  const Json json = parse_json(text);
  for (const char* key : {"schema_version", "command", "findings"}) {
    if (!json.contains(key)) {
      throw Error("not a gpuprobe report: its JSON has no \"{}\"", key);
    }
  }
  Report report;
  std::vector<PassedOver> notes;
  try {
    decode_member(json["schema_version"], "schema_version", report.schema_version);
    if (report.schema_version.major != report_format.major) {
      throw Error("it has report format {}, and this gpuprobe reads {}.x; use a newer gpuprobe",
                  report.schema_version.str(), report_format.major);
    }
    decode(json, report, report.schema_version > report_format ? &notes : nullptr);
  } catch (const FieldError& error) {
    throw Error("not a valid report: {} should be {}", error.where, error.expected);
  }
  if (passed_over != nullptr) {
    *passed_over = std::move(notes);
  }
  return report;
}

}  // namespace gpuprobe::report
