#include "lib/fusion/evaluator.hpp"

#include "lib/fusion/choice.hpp"
#include "lib/fusion/compiler_entry.hpp"
#include "lib/fusion/memory_rules.hpp"
#include "lib/fusion/scalar_limits.hpp"
#include "lib/shared_object.hpp"
#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using runtime::concat;
using runtime::fail;

std::string ask_compiler(std::initializer_list<const char*> words) {
  static const auto entry = runtime::find_symbol<CompilerEntry>(
      runtime::open_companion("libwarpwright_fusion.so", WW_ERROR_UNSUPPORTED),
      compiler_entry_name);
  if (entry == nullptr) fail(WW_ERROR_BAD_FILE, "libwarpwright_fusion.so is not Warpwright's");
  std::string reply;
  const auto keep = [](const char* data, std::size_t bytes, void* context) {
    static_cast<std::string*>(context)->assign(data, bytes);
  };
  const ww_status status = entry(words.begin(), words.size(), keep, &reply);
  if (status != WW_SUCCESS) fail(status, reply);
  return reply;
}

// Checks the call, and launches the kernel that `choose` gives for its Work.
template <typename Choose>
void run(runtime::Session& session, const Signature& signature, const Call& call, Mask rather_once,
         Choose choose) {
  const Binding binding = bind(signature, call.operands, rather_once);
  check_scalars(signature, call.operands);
  if (binding.writes_nothing()) return;
  check_memory(signature, binding);
  const runtime::Session::Scope scope(session, call.stream);
  const CUdevice device = scope.context().device;
  const ww_evaluate_options& options = call.options;
  Work work{signature, binding, scope.context().info,
            options.workspace != nullptr ? options.workspace_bytes : SIZE_MAX,
            lay_out(signature, binding, true)};
  const Kernel& kernel = choose(work);
  launch(session, device, work, kernel, call);
}

const Kernel& first_that_runs(const std::vector<Kernel>& kernels, Work& work) {
  const auto runs = [&](const Kernel& kernel) { return can_run(work, kernel.form); };
  auto found = std::ranges::find_if(kernels, runs);
  if (found == kernels.end() && work.layout.tiled != 0) {
    work.layout = lay_out(work.signature, work.binding, false);
    found = std::ranges::find_if(kernels, runs);
  }
  if (found != kernels.end()) return *found;
  if (const int most = kernels.back().form.rank; work.layout.rank() > most) {
    fail(WW_ERROR_UNSUPPORTED, "the strides leave ", work.layout.rank() - work.layout.fillers(),
         " dimensions that cannot be merged, but this prebuilt expression takes at most ",
         most - work.layout.fillers());
  }
  fail(WW_ERROR_UNSUPPORTED,
       "this expression was prebuilt for outputs that are reduced, or whole, ",
       "where these are not; ww_evaluate() takes either");
}

}  // namespace

std::shared_ptr<Evaluator::Expression> Evaluator::expression_of(const char* text,
                                                                const std::string& operands) {
  const std::lock_guard lock(mutex_);
  const auto [found, is_new] = expressions_.try_emplace({text, operands});
  std::shared_ptr<Expression>& expression = found->second;
  if (is_new) {
    expression = std::make_shared<Expression>();
    expression->place = recent_.insert(recent_.begin(), &found->first);
  }
  recent_.splice(recent_.begin(), recent_, expression->place);
  if (recent_.size() > kept_expressions) {
    expressions_.erase(expressions_.find(*recent_.back()));
    recent_.pop_back();
  }
  return expression;
}

const Signature& Evaluator::signature_of(const Expression& expression, const char* text,
                                         const std::string& operands) {
  return expression.signature.get([&] {
    return Signature::parse(ask_compiler({"signature", text, operands.c_str()}));
  });
}

std::shared_ptr<Evaluator::Image> Evaluator::share_image(std::string bytes) {
  const std::lock_guard lock(mutex_);
  const auto [found, is_new] = images_.try_emplace(std::move(bytes));
  if (is_new) found->second = std::make_shared<Image>(found->first.c_str());
  return found->second;
}

// A graph may launch its kernels at any time, so those stay until the handle goes.
void Evaluator::unload_unused_images(runtime::Session& session) {
  const std::lock_guard lock(mutex_);
  std::erase_if(images_, [&](const auto& entry) {
    const std::shared_ptr<Image>& image = entry.second;
    if (image.use_count() > 1 || image->is_in_graph) return false;
    session.unload(image->bytes);
    return true;
  });
}

void Evaluator::evaluate(runtime::Session& session, const char* text, const Call& call) {
  const std::string operands = to_text(declare(call.operands));
  const std::shared_ptr<Expression> expression = expression_of(text, operands);
  run(session, signature_of(*expression, text, operands), call, 0, [&](Work& work) {
    LoopForm form = best_form(work);
    const std::string form_text = form.text();
    const int capability = work.device.compute_capability;
    const bool is_captured = session.is_capturing(call.stream);
    Image& image = *expression->images.get({form_text, capability}, [&] {
      const bool is_emulator = std::string_view(work.device.name).ends_with(emulator_target);
      const std::string target = is_emulator ? emulator_target : concat(capability);
      std::shared_ptr<Image> shared = share_image(
          ask_compiler({"image", text, operands.c_str(), form_text.c_str(), target.c_str()}));
      if (!is_captured) unload_unused_images(session);
      return shared;
    });
    if (is_captured) image.is_in_graph = true;
    return Kernel{std::move(form), image.bytes, compiled_kernel_name};
  });
}

void Evaluator::evaluate(runtime::Session& session, std::span<const ww_prebuilt> choices,
                         const Call& call) {
  std::vector<const Signature*> refused;
  for (const ww_prebuilt& choice : choices) {
    const Prebuilt& prebuilt = prebuilt_.get(&choice, [&] {
      Prebuilt parsed{Signature::parse(choice.signature)};
      for (const ww_prebuilt_kernel& kernel : std::span(choice.kernels, choice.kernel_count)) {
        parsed.kernels.push_back(
            {LoopForm::parse(kernel.form), static_cast<const char*>(kernel.image), kernel.name});
      }
      return parsed;
    });
    if (std::ranges::equal(prebuilt.signature.operands, call.operands, &Declaration::accepts)) {
      const Mask once = prebuilt.kernels.at(0).form.views(Access::once);
      return run(session, prebuilt.signature, call, once, [&](Work& work) -> const Kernel& {
        return first_that_runs(prebuilt.kernels, work);
      });
    }
    refused.push_back(&prebuilt.signature);
  }
  std::string built;
  for (const Signature* signature : refused) {
    built += concat(built.empty() ? "" : "; ", to_text(signature->operands));
  }
  fail(WW_ERROR_UNSUPPORTED, "the operands are ", to_text(declare(call.operands)),
       ", but the expression was built for ", built);
}

ww_result_info Evaluator::infer(const char* text, std::span<const ww_operand> operands,
                                const char* name) {
  std::vector<Declaration> declarations = declare(operands);
  declarations.push_back({name});
  const std::string declared = to_text(declarations);
  const std::shared_ptr<Expression> expression = expression_of(text, declared);
  const Signature& signature = signature_of(*expression, text, declared);
  for (const Signature::Output& output : signature.outputs) {
    if (signature.operands[signature.views[output.view].operand].name != name) continue;
    const Shape shape = infer_shape(signature, operands, output);
    ww_result_info result{output.type, static_cast<std::int32_t>(shape.size())};
    std::ranges::reverse_copy(shape, result.shape);
    return result;
  }
  fail(WW_ERROR_INVALID_ARGUMENT, "the expression assigns nothing to '", name, "'");
}

}  // namespace warpwright::fusion
