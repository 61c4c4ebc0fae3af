#pragma once

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/report/finding.hpp"
#include "gpuprobe/report/passed_over.hpp"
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

/// Text that names no value that this version knows, and that may come from a later one.
struct UnknownValue : FieldError {
  using FieldError::FieldError;
};

/// What to read an unknown value as, where its record is worth keeping and one value reassures nobody.
template <class T>
inline constexpr std::optional<T> cautious_value = std::nullopt;
template <>
inline constexpr std::optional<Severity> cautious_value<Severity> = Severity::warning;
template <>
inline constexpr std::optional<FailOn> cautious_value<FailOn> = FailOn::warning;
template <>
inline constexpr std::optional<Basis> cautious_value<Basis> = Basis::estimated;

/// Where unknown values are noted. Null makes them errors.
using Notes = std::vector<PassedOver>*;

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
void decode(const Json& json, T& value, Notes notes = nullptr);

template <class Key, class T>
void decode_member(const Json& json, const Key& key, T& value, Notes notes = nullptr) {
  const std::size_t noted_before = notes != nullptr ? notes->size() : 0;
  const auto locate_new_notes = [&] {
    for (std::size_t at = noted_before; notes != nullptr && at < notes->size(); ++at) {
      (*notes)[at].where.insert(0, fmt::format("/{}", key));
    }
  };
  try {
    decode(json, value, notes);
    locate_new_notes();
  } catch (FieldError& error) {
    locate_new_notes();
    error.where = fmt::format("/{}{}", key, error.where);
    throw;
  }
}

/// Runs `step`, and says whether what it decoded can be kept.
template <class Step>
bool is_understood(Notes notes, Step step) {
  try {
    step();
    return true;
  } catch (const UnknownValue&) {
    if (notes == nullptr) {
      throw;
    }
    return false;
  }
}

template <class T>
std::string expected_text() {
  if constexpr (Named<T>) {
    return fmt::format("one of {}", fmt::join(names_of(T{}), ", "));
  } else {
    return fmt::format("text that matches {}", T::pattern);
  }
}

template <class T>
void decode_from_text(const Json& json, T& value, Notes notes) {
  if (!json.is_string()) {
    throw FieldError(expected_text<T>());
  }
  const auto& text = json.get_ref<const std::string&>();
  std::optional<T> parsed;
  if constexpr (Named<T>) {
    parsed = value_named<T>(text);
    if (!parsed && notes != nullptr && cautious_value<T>) {
      parsed = cautious_value<T>;
      notes->push_back({.value = text, .read_as = std::string(name_of(*parsed))});
    }
  } else {
    parsed = T::parse(text);
  }
  if (!parsed) {
    if (notes != nullptr) {
      notes->push_back({.value = text});
    }
    throw UnknownValue(expected_text<T>());
  }
  value = *parsed;
}

template <class T>
void decode_scalar(const Json& json, T& value) {
  if constexpr (std::is_enum_v<T>) {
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
void decode(const Json& json, T& value, Notes notes) {
  if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) {
      value = typename T::value_type();
      if (!is_understood(notes, [&] { decode(json, *value, notes); })) {
        value.reset();
      }
    }
  } else if constexpr (is_a<T, std::vector>) {
    expect_type(json.is_array(), "a list");
    value.clear();
    value.reserve(json.size());
    for (std::size_t index = 0; index < json.size(); ++index) {
      if (!is_understood(notes, [&] { decode_member(json[index], index, value.emplace_back(), notes); })) {
        value.pop_back();
      }
    }
  } else if constexpr (is_a<T, std::map>) {
    expect_type(json.is_object(), "an object");
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (!is_understood(notes, [&] { decode_member(item.value(), item.key(), value[item.key()], notes); })) {
        value.erase(item.key());
      }
    }
  } else if constexpr (Record<T>) {
    expect_type(json.is_object(), "an object");
    T::fields(value, [&](const char* key, auto& field, auto&&...) {
      if (const auto found = json.find(std::string_view(key)); found != json.end()) {
        decode_member(*found, key, field, notes);
      }
    });
  } else if constexpr (Named<T> || StoredAsText<T>) {
    decode_from_text(json, value, notes);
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
