#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace llama {

using Json = nlohmann::json;

/// A JSON object that knows which of its keys were read, so that none is ignored. A null counts as
/// absent. Whatever is wrong throws, with the key's name.
class Settings {
 public:
  /// Each message starts with `prefix` and the key.
  Settings(Json object, std::string prefix)
      : object_(std::move(object)), prefix_(std::move(prefix)) {}

  [[nodiscard]] const Json& operator[](const std::string& key) {
    static const Json null;
    read_.insert(key);
    const auto found = object_.find(key);
    return found != object_.end() ? *found : null;
  }

  [[nodiscard]] bool has(const std::string& key) { return !(*this)[key].is_null(); }
  [[nodiscard]] bool mentions(const std::string& key) const { return object_.contains(key); }

  /// A `bool`, or a positive `double` or `int64_t`.
  template <class T>
  [[nodiscard]] T get(const std::string& key) {
    const Json& value = (*this)[key];
    if constexpr (std::is_same_v<T, bool>) {
      require(value.is_boolean(), key, "It must be true or false.");
    } else if constexpr (std::is_integral_v<T>) {
      require(value.is_number_unsigned() && value > 0 &&
                  value <= std::numeric_limits<std::int32_t>::max(),
              key, "It must be a positive whole number under 2^31.");
    } else {
      require(value.is_number() && value > 0, key, "It must be a positive number.");
    }
    return value.get<T>();
  }

  template <class T>
  [[nodiscard]] T get(const std::string& key, T usual) {
    return has(key) ? get<T>(key) : usual;
  }

  [[nodiscard]] Settings nested(const std::string& key) {
    require(!has(key) || (*this)[key].is_object(), key, "It must be an object.");
    return {has(key) ? (*this)[key] : Json::object(), prefix_ + key + '.'};
  }

  void allow_only(const std::string& key, const Json& value) {
    require(!has(key) || (*this)[key] == value, key, "Only " + value.dump() + " is supported.");
  }

  void ignore(const std::string& key) { read_.insert(key); }

  void refuse_unread() {
    for (const auto& item : object_.items()) {
      require(read_.count(item.key()) != 0 || item.value().is_null(), item.key(),
              "This program does not know that setting. If it changes no logit, remove it.");
    }
  }

  void require(bool condition, const std::string& key, const std::string& advice) {
    if (condition) return;
    const Json& value = (*this)[key];
    const std::string text = value.is_null()         ? "missing"
                             : value.is_structured() ? "set"
                                                     : value.dump();
    throw std::runtime_error(prefix_ + key + " is " + text + ". " + advice);
  }

 private:
  Json object_;
  std::string prefix_;
  std::set<std::string> read_;
};

inline Settings read_settings(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || !std::filesystem::is_regular_file(path))
    throw std::runtime_error("cannot open " + path.string() +
                             ". Give the folder that has config.json and the safetensors.");
  try {
    Json object = Json::parse(file);
    if (!object.is_object()) throw std::runtime_error(path.string() + " is not a JSON object.");
    return {std::move(object), path.string() + ": "};
  } catch (const Json::exception& error) {
    const std::string cause = error.what();  // It may end in raw bytes of the file.
    throw std::runtime_error(
        path.string() + " is not JSON in UTF-8: " + cause.substr(0, cause.find("; last read")));
  }
}

}  // namespace llama
