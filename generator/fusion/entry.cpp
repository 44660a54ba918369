// What libwarpwright_fusion.so exports; lib/fusion/compiler_entry.hpp lists the requests.
#include "generator/fusion/backend/image.hpp"
#include "generator/fusion/backend/nvptx.hpp"
#include "generator/fusion/kernels/inlining.hpp"
#include "generator/fusion/kernels/kernels.hpp"
#include "generator/fusion/language/online.hpp"
#include "generator/fusion/language/parser.hpp"
#include "lib/fusion/compiler_entry.hpp"
#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

std::string write_kernel(const Program& program, std::string_view form_text,
                         const std::string& name) {
  const auto form = LoopForm::parse(form_text);
  if (form.schedule == Schedule::tiles) return write_tiles(program, form, name);
  if (form.schedule == Schedule::short_rows) return write_short_rows(program, form, name);
  return write_sweep(form.online ? with_online_sums(program) : program, form, name);
}

std::string write_signature(const Program& program) {
  Signature signature = program.signature;
  const Signature online = with_online_sums(program).signature;
  if (online.passes() < signature.passes()) signature.online = online.rounds();
  return signature.text();
}

std::string answer(const std::vector<std::string>& words) {
  const std::string& request = words.at(0);
  const Program program =
      parse(words.at(1), parse_declarations(words.at(2)),
            request == "inline" ? UnusedOperands::allowed : UnusedOperands::refused);
  if (request == "signature") return write_signature(program);
  if (request == "ptx") return compile_to_ptx(write_kernel(program, words.at(3), words.at(4)));
  if (request == "image") {
    return compile_to_image(write_kernel(program, words.at(3), compiled_kernel_name), words.at(4));
  }
  if (request == "inline") {
    return write_inline_ptx(program,
                            words.at(3) == "relaxed" ? Precision::relaxed : Precision::by_type);
  }
  if (request != "forms") {
    runtime::fail(WW_ERROR_BAD_FILE, "libwarpwright_fusion.so is from another release");
  }
  std::string lines;
  for (const LoopForm& form : prebuilt_forms(program)) lines += form.text() + "\n";
  return lines;
}

}  // namespace
}  // namespace warpwright::fusion

extern "C" WW_API ww_status warpwright_fusion_compile(const char* const* words, std::size_t count,
                                                      warpwright::fusion::CompilerReply reply,
                                                      void* context) {
  ww_status status = WW_SUCCESS;
  std::string result;
  try {
    result = warpwright::fusion::answer({words, words + count});
  } catch (const warpwright::runtime::StatusError& error) {
    status = error.status();
    result = error.what();
  } catch (const std::exception& error) {
    status = WW_ERROR_INTERNAL;
    result = error.what();
  }
  reply(result.data(), result.size(), context);
  return status;
}
