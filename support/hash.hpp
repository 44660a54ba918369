// Content hashes for caches and catalogs.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace warpwright {

// 40 hexadecimal digits (SHA-1). It tells contents apart; it is not a defence against forgery.
std::string content_hash(std::string_view content);

// The same for a sequence, in which it matters where one part ends and the next begins.
std::string content_hash(std::initializer_list<std::string_view> parts);

}  // namespace warpwright
