#pragma once

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/escape.hpp"
#include "gpuprobe/util/units.hpp"

// Records to and from JSON. Only the few files that touch JSON include this.
namespace gpuprobe::report {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_a<Template<Args...>, Template> = true;

/// A value of the wrong type. `where` grows into a path as the exception travels outwards.
struct FieldError : std::exception {
  explicit FieldError(std::string wanted) : expected(std::move(wanted)) {}
  std::string expected;
  std::string where;
};

template <class T>
OrderedJson encode(const T& value) {
  if constexpr (is_a<T, std::optional>) {
    return value ? encode(*value) : OrderedJson();
  } else if constexpr (is_a<T, std::vector>) {
    OrderedJson items = OrderedJson::array();
    for (const auto& item : value) {
      items.push_back(encode(item));
    }
    return items;
  } else if constexpr (is_a<T, std::map>) {
    OrderedJson object = OrderedJson::object();
    for (const auto& [key, item] : value) {
      object[valid_utf8(key)] = encode(item);
    }
    return object;
  } else if constexpr (Record<T>) {
    OrderedJson object = OrderedJson::object();
    T::fields(value, [&](const char* key, const auto& field, auto&&...) { object[key] = encode(field); });
    return object;
  } else if constexpr (Named<T>) {
    return name_of(value);
  } else if constexpr (StoredAsText<T>) {
    return value.str();
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<int>(value);
  } else if constexpr (std::same_as<T, Millis>) {
    return value.count();
  } else if constexpr (std::same_as<T, std::string>) {
    return valid_utf8(value);
  } else {
    return value;
  }
}

inline void expect_type(bool matches, const char* wanted) {
  if (!matches) {
    throw FieldError(wanted);
  }
}

template <class T>
void decode(const Json& json, T& value);

template <class Key, class T>
void decode_member(const Json& json, const Key& key, T& value) {
  try {
    decode(json, value);
  } catch (FieldError& error) {
    error.where = fmt::format("/{}{}", key, error.where);
    throw;
  }
}

template <class T>
void decode_scalar(const Json& json, T& value) {
  if constexpr (Named<T>) {
    const auto names = names_of(value);
    const auto* found = std::find_if(names.begin(), names.end(), [&](const char* name) {
      return json.is_string() && json.get_ref<const std::string&>() == name;
    });
    if (found == names.end()) {
      throw FieldError(fmt::format("one of {}", fmt::join(names, ", ")));
    }
    value = static_cast<T>(found - names.begin());
  } else if constexpr (StoredAsText<T>) {
    const auto parsed = json.is_string() ? T::parse(json.get_ref<const std::string&>()) : std::nullopt;
    if (!parsed) {
      throw FieldError(fmt::format("text that matches {}", T::pattern));
    }
    value = *parsed;
  } else if constexpr (std::is_enum_v<T>) {
    int number = 0;
    decode_scalar(json, number);
    value = static_cast<T>(number);
  } else if constexpr (std::same_as<T, std::string>) {
    expect_type(json.is_string(), "text");
    value = json.get<std::string>();
  } else if constexpr (std::same_as<T, bool>) {
    expect_type(json.is_boolean(), "true or false");
    value = json.get<bool>();
  } else if constexpr (std::integral<T>) {
    // Tools that rewrite JSON may spell 3 as 3.0.
    const double number = json.is_number() ? json.get<double>() : 0.5;
    expect_type(number == std::floor(number) && std::abs(number) < 0x1p63 &&
                    std::in_range<T>(static_cast<std::int64_t>(number)),
                "a whole number in range");
    value = json.get<T>();
  } else {
    expect_type(json.is_number() && std::abs(json.get<double>()) < 1e18, "a number");
    value = T(json.get<double>());
  }
}

/// Keys that are missing keep their defaults, and unknown ones are passed over. Throws FieldError.
template <class T>
void decode(const Json& json, T& value) {
  if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) {
      value = typename T::value_type();
      decode(json, *value);
    }
  } else if constexpr (is_a<T, std::vector>) {
    expect_type(json.is_array(), "a list");
    value.resize(json.size());
    for (std::size_t index = 0; index < value.size(); ++index) {
      decode_member(json[index], index, value[index]);
    }
  } else if constexpr (is_a<T, std::map>) {
    expect_type(json.is_object(), "an object");
    for (auto item = json.begin(); item != json.end(); ++item) {
      decode_member(item.value(), item.key(), value[item.key()]);
    }
  } else if constexpr (Record<T>) {
    expect_type(json.is_object(), "an object");
    T::fields(value, [&](const char* key, auto& field, auto&&...) {
      if (const auto found = json.find(std::string_view(key)); found != json.end()) {
        decode_member(*found, key, field);
      }
    });
  } else {
    decode_scalar(json, value);
  }
}

/// Indented, with lists of plain values on one line.
std::string pretty_json(const OrderedJson& json);

/// Deeper JSON is refused before it is parsed. Reports nest less than 10 deep.
inline constexpr int deepest_json = 64;
/// Throws Error for text that is not JSON or nests too deep.
Json parse_json(std::string_view text);

}  // namespace gpuprobe::report
