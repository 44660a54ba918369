// Text as the readers of shape files want it.
#pragma once

#include <string>
#include <string_view>

namespace warpwright::harness {

// A file's bytes as UTF-8 with "\n" line ends, plain spaces and no invisible marks.
std::string plain_text(std::string_view bytes);

std::string lower_case(std::string_view text);

}  // namespace warpwright::harness
