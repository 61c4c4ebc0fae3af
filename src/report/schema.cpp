#include "gpuprobe/report/codec.hpp"
#include "gpuprobe/report/json.hpp"

namespace gpuprobe::report {
namespace {

template <class T>
OrderedJson schema_of();

template <class T>
OrderedJson schema_of_record() {
  OrderedJson properties = OrderedJson::object();
  OrderedJson required = OrderedJson::array();
  const T record{};
  T::fields(record,
            [&]<class Field>(const char* key, const Field& /*field*/, const char* meaning, auto... tags) {
              properties[key]["description"] = meaning;
              properties[key].update(schema_of<Field>());
              if (!is_a<Field, std::optional> && !has_tag<Added, decltype(tags)...>) {
                required.push_back(key);
              }
            });
  return {{"type", "object"}, {"properties", properties}, {"required", required}};
}

template <class T>
OrderedJson schema_of() {
  if constexpr (is_a<T, std::optional>) {
    OrderedJson schema = schema_of<typename T::value_type>();
    schema["type"] = OrderedJson::array({schema["type"], "null"});
    if (schema.contains("enum")) {
      schema["enum"].push_back(nullptr);
    }
    return schema;
  } else if constexpr (is_a<T, std::vector>) {
    return {{"type", "array"}, {"items", schema_of<typename T::value_type>()}};
  } else if constexpr (is_a<T, std::map>) {
    return {{"type", "object"}, {"additionalProperties", schema_of<typename T::mapped_type>()}};
  } else if constexpr (Record<T>) {
    return schema_of_record<T>();
  } else if constexpr (Named<T>) {
    return {{"type", "string"}, {"enum", names_of(T{})}};
  } else if constexpr (is_a<T, Extensible> || std::same_as<T, std::string>) {
    return {{"type", "string"}};
  } else if constexpr (StoredAsText<T>) {
    return {{"type", "string"}, {"pattern", T::pattern}};
  } else if constexpr (std::same_as<T, bool>) {
    return {{"type", "boolean"}};
  } else {
    return {{"type", std::integral<T> || std::is_enum_v<T> ? "integer" : "number"}};
  }
}

}  // namespace

std::string report_schema() {
  OrderedJson schema{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                     {"title", fmt::format("gpuprobe report, format {}", report_format.str())}};
  schema.update(schema_of<Report>());
  return pretty_json(schema);
}

}  // namespace gpuprobe::report
