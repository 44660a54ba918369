#include "harness/shapes/plain_text.hpp"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <utility>

// Unicode's own encodings need none of ICU's 30 MB of tables, so an empty one is linked instead.
extern "C" const uint64_t U_ICUDATA_ENTRY_POINT[8] = {};

namespace warpwright::harness {

std::string plain_text(std::string_view bytes) {
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::string text;
  icu::UnicodeString(bytes.data(), size,
                     ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status))
      .toUTF8String(text);
  const std::pair<std::string_view, std::string_view> replacements[] = {
      {{"\0", 1}, ""}, {"\ufeff", ""},  {"\u200b", ""},   {"\x1a", ""},   {"\u00a0", " "},
      {"\u202f", " "}, {"\u2019", "'"}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}};
  for (const auto& [from, to] : replacements) boost::replace_all(text, from, to);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  return lower;
}

}  // namespace warpwright::harness
