#include "generator/fusion/kernels/ir.hpp"

#include <fmt/core.h>

#include <bit>

#include "support/text.hpp"

namespace warpwright::fusion::ir {
namespace {

std::string list(const Values& values, std::string (*describe)(const Value&)) {
  std::vector<std::string> parts;
  for (const Value& value : values) parts.push_back(describe(value));
  return join(parts, ", ");
}

std::string typed(const Value& value) { return value.typed(); }
std::string type_of(const Value& value) { return value.type; }

std::string register_class(const std::string& type) {
  if (type == "float") return "f";
  return type == "i64" ? "l" : "r";
}

Value pointer_to(Space space, const Value& address) {
  return cast("inttoptr", address, fmt::format("ptr addrspace({})", static_cast<int>(space)));
}

}  // namespace

Value Value::like(std::int64_t value) const {
  return is_real() ? like_real(static_cast<double>(value)) : writer->constant(value, type);
}

Value Value::like_real(double value) const {
  // A float is written as the double that equals it.
  if (type == "float") value = static_cast<float>(value);
  return {writer, type, fmt::format("0x{:016X}", std::bit_cast<std::uint64_t>(value))};
}

Value binary(std::string_view instruction, const Value& a, const Value& b) {
  return a.writer->emit(a.type, fmt::format("{} {}, {}", instruction, a.typed(), b.name));
}

Value compare(std::string_view test, const Value& a, const Value& b) {
  return a.writer->emit("i1", fmt::format("{} {}, {}", test, a.typed(), b.name));
}

Value select(const Value& condition, const Value& a, const Value& b) {
  return a.writer->emit(a.type, "select " + list({condition, a, b}, typed));
}

Value cast(std::string_view instruction, const Value& value, const std::string& type) {
  if (value.type == type) return value;
  return value.writer->emit(type, fmt::format("{} {} to {}", instruction, value.typed(), type));
}

std::string vector_type(const std::string& element, int width) {
  return width == 1 ? element : fmt::format("<{} x {}>", width, element);
}

Value pack(const Values& elements) {
  if (elements.size() == 1) return elements[0];
  Writer& writer = *elements[0].writer;
  Value vector{&writer, vector_type(elements[0].type, static_cast<int>(elements.size())), "poison"};
  for (std::size_t lane = 0; lane < elements.size(); ++lane) {
    vector = writer.emit(vector.type, fmt::format("insertelement {}, {}, i32 {}", vector.typed(),
                                                  elements[lane].typed(), lane));
  }
  return vector;
}

Values unpack(const Value& vector, const std::string& element, int width) {
  if (vector.type == element) return Values(width, vector);
  Values elements;
  for (int lane = 0; lane < width; ++lane) {
    elements.push_back(vector.writer->emit(
        element, fmt::format("extractelement {}, i32 {}", vector.typed(), lane)));
  }
  return elements;
}

Value load(Space space, const Value& address, const std::string& type, int alignment) {
  return address.writer->emit(type, fmt::format("load {}, {}, align {}", type,
                                                pointer_to(space, address).typed(), alignment));
}

void store(Space space, const Value& address, const Value& value, int alignment) {
  address.writer->emit(fmt::format("store {}, {}, align {}", value.typed(),
                                   pointer_to(space, address).typed(), alignment));
}

Variable::Variable(const Value& initial)
    : slot_{initial.writer, initial.type, initial.writer->fresh("%slot")} {
  slot_.writer->slots_ += fmt::format("  {} = alloca {}\n", slot_.name, slot_.type);
  set(initial);
}

Value Variable::get() const {
  return slot_.writer->emit(slot_.type, fmt::format("load {}, ptr {}", slot_.type, slot_.name));
}

void Variable::set(const Value& value) const {
  slot_.writer->emit(fmt::format("store {}, ptr {}", value.typed(), slot_.name));
}

Values values_of(const std::vector<Variable>& variables) {
  Values values;
  for (const Variable& variable : variables) values.push_back(variable.get());
  return values;
}

Value Writer::constant(std::int64_t value, const std::string& type) {
  return {this, type, std::to_string(value)};
}

Value Writer::emit(const std::string& type, std::string_view instruction) {
  if (type == "void") {
    emit(instruction);
    return {};
  }
  Value result{this, type, fresh("%v")};
  body_ += fmt::format("  {} = {}\n", result.name, instruction);
  return result;
}

void Writer::emit(std::string_view instruction) { body_ += fmt::format("  {}\n", instruction); }

Value Writer::call(const std::string& type, std::string_view function, const Values& arguments) {
  declarations_.insert(fmt::format("declare {} @{}({})", type, function, list(arguments, type_of)));
  return emit(type, fmt::format("call {} @{}({})", type, function, list(arguments, typed)));
}

Value Writer::assembly(const std::string& type, std::string_view text, const Values& arguments) {
  const bool has_result = type != "void";
  std::vector<std::string> constraints;
  if (has_result) constraints.push_back("=" + register_class(type));
  for (const Value& argument : arguments) constraints.push_back(register_class(argument.type));
  if (!has_result) constraints.emplace_back("~{memory}");
  return emit(type,
              fmt::format(R"(call {} asm {}"{}", "{}"({}) nounwind{})", type,
                          has_result ? "" : "sideeffect ", text, join(constraints, ","),
                          list(arguments, typed), has_result ? " willreturn memory(none)" : ""));
}

Value Writer::shared_array(int bytes) {
  const std::string name = bytes == 0 ? "@dynamic_shared" : fresh("@shared");
  declarations_.insert(
      bytes == 0 ? name + " = external addrspace(3) global [0 x i8], align 16"
                 : fmt::format("{} = internal addrspace(3) global [{} x i8] undef, align 16", name,
                               bytes));
  return cast("ptrtoint", {this, "ptr addrspace(3)", name}, "i64");
}

void Writer::when(const Value& condition, const Body& body, const Body& otherwise) {
  const std::string yes = fresh("then");
  const std::string no = fresh("else");
  const std::string end = fresh("end");
  emit(fmt::format("br {}, label %{}, label %{}", condition.typed(), yes, no));
  start_block(yes);
  body();
  emit("br label %" + end);
  start_block(no);
  if (otherwise) otherwise();
  emit("br label %" + end);
  start_block(end);
}

void Writer::repeat(const std::function<Value()>& condition, const Body& body) {
  const std::string test = fresh("test");
  const std::string loop = fresh("loop");
  const std::string end = fresh("end");
  emit("br label %" + test);
  start_block(test);
  emit(fmt::format("br {}, label %{}, label %{}", condition().typed(), loop, end));
  start_block(loop);
  body();
  emit(fmt::format("br label %{}, !llvm.loop !0", test));
  start_block(end);
}

void Writer::count(const Value& first, const Value& end, const Value& step,
                   const std::function<void(const Value&)>& body) {
  const Variable index(first);
  repeat([&] { return index.get() < end; },
         [&] {
           const Value now = index.get();
           body(now);
           index.set(now + step);
         });
}

void Writer::leave() {
  emit("ret void");
  start_block(fresh("unreached"));
}

// Loops are unrolled here where that pays, and ptxas is told to leave the others.
std::string Writer::module(std::string_view name, std::string_view parameters,
                           std::string_view metadata) const {
  return fmt::format(
      "{}\ndefine void @{}({}) nounwind {{\nentry:\n{}{}  ret void\n}}\n"
      "!0 = distinct !{{!0, !{{!\"llvm.loop.unroll.disable\"}}}}\n{}",
      join({declarations_.begin(), declarations_.end()}, "\n"), name, parameters, slots_, body_,
      metadata);
}

std::string Writer::fresh(std::string_view prefix) { return fmt::format("{}{}", prefix, names_++); }

void Writer::start_block(const std::string& label) { body_ += label + ":\n"; }

}  // namespace warpwright::fusion::ir
