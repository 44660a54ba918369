#include "lib/fusion/signature.hpp"

#include <cctype>

#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::fusion {
namespace {

using runtime::concat;
using runtime::fail;

// Changes with this format and with form.hpp, which prebuilt kernels depend on.
constexpr int version = 1;

bool is_name(std::string_view name) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_plain);
}

void check_names(std::span<const Declaration> declarations) {
  if (declarations.size() > max_operands) {
    fail(WW_ERROR_UNSUPPORTED, "there are ", declarations.size(),
         " operands, but an expression takes at most ", max_operands);
  }
  for (const Declaration& declaration : declarations) {
    if (!is_name(declaration.name)) {
      fail(WW_ERROR_INVALID_ARGUMENT, "'", declaration.name,
           "' is not a name for an operand: use letters, digits and underscores");
    }
    if (std::ranges::count(declarations, declaration.name, &Declaration::name) > 1) {
      fail(WW_ERROR_INVALID_ARGUMENT, "two operands are called '", declaration.name, "'");
    }
  }
}

// Calls `number` on each integer of the signature, and so both writes and reads it. It ends
// early if the rest is empty: a writer's `has_more` is told whether it is not.
template <typename Number, typename HasMore>
void transfer(Signature& signature, Number number, HasMore has_more) {
  const auto fields = [&](auto&... field) { (number(field), ...); };
  const auto list = [&](auto& items, const auto& each) {
    std::size_t count = items.size();
    number(count);
    items.resize(count);
    for (auto& item : items) each(item);
  };
  list(signature.views, [&](Signature::View& view) {
    fields(view.kind, view.operand, view.partner, view.axis, view.is_output);
  });
  list(signature.reductions, [&](Signature::Reduction& reduction) {
    fields(reduction.uses.views, reduction.uses.reductions, reduction.pass, reduction.state_bytes,
           reduction.needs_elements);
    list(reduction.axes, number);
  });
  list(signature.outputs, [&](Signature::Output& output) {
    fields(output.uses.views, output.uses.reductions, output.view, output.type);
  });
  number(signature.weight);
  const bool is_online = signature.online.passes > 0;
  if (!has_more(is_online || !signature.scalar_limits.empty())) return;
  list(signature.scalar_steps, [&](Signature::ScalarStep& step) {
    fields(step.kind, step.value);
    list(step.arguments, number);
  });
  list(signature.scalar_limits,
       [&](Signature::ScalarLimit& limit) { fields(limit.step, limit.type); });
  if (has_more(is_online)) fields(signature.online.passes, signature.online.state_bytes);
}

}  // namespace

const TypeInfo& type_of(const ww_tensor& tensor, std::string_view name) {
  const TypeInfo* type = find_type(tensor.type);
  if (type == nullptr) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the type of '", name, "' is ", tensor.type,
         ", but a tensor holds f16, bf16, f32, f64, bool or integers");
  }
  return *type;
}

std::string Declaration::text() const {
  if (kind != WW_OPERAND_TENSOR) return concat(name, kind == WW_OPERAND_REAL ? ":float" : ":int");
  return concat(name, ":", type == any_type ? "any" : find_type(type)->name);
}

bool Declaration::accepts(const ww_operand& operand) const {
  return operand.kind == kind &&
         (kind != WW_OPERAND_TENSOR || type == any_type || type == operand.tensor.type);
}

std::vector<Declaration> declare(std::span<const ww_operand> operands) {
  std::vector<Declaration> declarations;
  for (const ww_operand& operand : operands) {
    if (operand.name == nullptr) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the name of operand ", declarations.size(), " is null");
    }
    if (operand.kind < WW_OPERAND_TENSOR || operand.kind > WW_OPERAND_INTEGER) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the kind of '", operand.name, "' is ", operand.kind,
           ", which is not a ww_operand_kind");
    }
    Declaration& declaration = declarations.emplace_back(
        Declaration{operand.name, static_cast<ww_operand_kind>(operand.kind)});
    if (operand.kind == WW_OPERAND_TENSOR) {
      declaration.type = type_of(operand.tensor, operand.name).code;
    }
  }
  check_names(declarations);
  return declarations;
}

std::string to_text(std::span<const Declaration> declarations) {
  std::string text;
  for (const Declaration& declaration : declarations) {
    text += concat(text.empty() ? "" : " ", declaration.text());
  }
  return text;
}

std::vector<Declaration> parse_declarations(std::string_view text) {
  std::vector<Declaration> declarations;
  for (const std::string_view word : runtime::split_words(text, " ")) {
    const std::string_view type = word.substr(word.rfind(':') + 1);
    Declaration& declaration =
        declarations.emplace_back(Declaration{std::string(word.substr(0, word.rfind(':')))});
    if (type == "float") {
      declaration.kind = WW_OPERAND_REAL;
    } else if (type == "int") {
      declaration.kind = WW_OPERAND_INTEGER;
    } else if (const TypeInfo* info = find_type(type)) {
      declaration.type = info->code;
    } else if (type != "any") {
      fail(WW_ERROR_INVALID_ARGUMENT, "'", declaration.name, "' has the type '", type,
           "', but it must be f16, bf16, f32, f64, bool, i8 to i64, u8 to u64, any, float or int");
    }
  }
  check_names(declarations);
  return declarations;
}

int Signature::passes() const {
  return reductions.empty() ? 0 : std::ranges::max(reductions, {}, &Reduction::pass).pass + 1;
}

Signature::Rounds Signature::rounds() const {
  Rounds rounds{.passes = passes()};
  for (const Reduction& reduction : reductions) rounds.state_bytes += reduction.state_bytes;
  return rounds;
}

std::string Signature::text() const {
  std::string text = concat(to_text(operands), "|", version);
  Signature copy = *this;
  transfer(
      copy, [&](auto& field) { text += concat(" ", static_cast<std::int64_t>(field)); },
      [](bool has_more) { return has_more; });
  return text;
}

Signature Signature::parse(std::string_view text) {
  const std::size_t bar = text.find('|');
  const auto numbers = runtime::split_words(text.substr(bar + 1), " ");
  std::size_t next = 0;
  const auto read = [&] {
    const auto number =
        next < numbers.size() ? runtime::parse_integer(numbers[next++]) : std::nullopt;
    if (!number || (next == 1 && *number != version)) {
      fail(WW_ERROR_BAD_FILE, "this expression is from another release; generate it again");
    }
    return *number;
  };
  read();
  Signature signature{.operands = parse_declarations(text.substr(0, bar))};
  transfer(
      signature, [&]<typename Field>(Field& field) { field = static_cast<Field>(read()); },
      [&](bool) { return next < numbers.size(); });
  return signature;
}

}  // namespace warpwright::fusion
