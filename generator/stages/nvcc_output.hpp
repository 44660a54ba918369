// Brings what nvcc writes into the forms that the generator uses for every language.
#pragma once

#include <string>
#include <string_view>

namespace warpwright::generator {

// Turns nvcc's PTX into that of a template: the kernel that `warpwright_entry` points to is called
// `name`, each line ends in its place under `folder`, and nothing varies from run to run.
std::string tidy_nvcc_ptx(std::string ptx, const std::string& folder, const std::string& name);

// Rewrites "file(12): error: text" as "file:12: error: text", and leaves out nvcc's summaries.
std::string translate_nvcc_report(std::string_view report);

}  // namespace warpwright::generator
