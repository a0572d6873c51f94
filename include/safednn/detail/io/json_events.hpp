#pragma once

#include <cstddef>
#include <exception>
#include <nlohmann/json.hpp>
#include <string>

namespace safednn::detail {

/// To report an error, nlohmann-json first spells out each line break or tab before it in eight
/// bytes, which takes seconds for millions.
inline void blank_line_breaks(std::string& json) {
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    char& c = json[at];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++at;
    if (!in_string && (c == '\n' || c == '\r' || c == '\t')) c = ' ';
  }
}

/// Sends nlohmann-json's events for `json` to `handler`, whose `parse_error` must throw.
template <class Handler>
void send_json_events(std::string& json, Handler& handler) {
  // nlohmann-json would take it for the end of the text.
  const std::size_t zero = json.find('\0');
  if (zero != std::string::npos) handler.parse_error(zero + 1, {}, std::exception());
  blank_line_breaks(json);
  nlohmann::json::sax_parse(json, &handler);
}

}  // namespace safednn::detail
