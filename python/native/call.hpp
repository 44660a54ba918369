// One operation on the caller's arrays, which decide its device and its stream.
#pragma once

#include <functional>
#include <list>

#include "lib/footprint.hpp"
#include "python/native/device.hpp"

namespace warpwright::python {

class Call {
 public:
  // A `stream` of None follows the arrays. `library` is as for handle().
  explicit Call(nb::handle stream, nb::handle library = nb::none());
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // The views hold device addresses, and last as long as the call.
  const View& input(std::string_view name, nb::handle array);
  const View& output(std::string_view name, nb::handle array);
  // For a user's own kernel, which may or may not write it. Autograd is then the user's concern.
  const View& argument(std::string_view name, nb::handle array);
  const View* optional_input(std::string_view name, nb::handle array);

  // A dense array of the first input's library, to be passed to output() and then to deliver().
  nb::object allocate(const Extents& shape, const char* dtype);
  nb::object deliver(nb::object allocated) const;

  // Memory that lasts as long as the call, from the first input's library and so from its cache.
  // If that runs out, `plan` is asked for a variant that needs less. The result is null if the
  // library's memory could not be safely reused in the call's stream.
  using Planner = std::function<ww_status(ww_handle*, const ww_plan_options*, ww_plan**)>;
  void* workspace(const Planner& plan, std::size_t& bytes);

  // 63 random bits from PyTorch's generator, or None if no array is PyTorch's. They are in a new
  // tensor on the device if that is allowed and safe, so that each replay of a graph draws anew.
  nb::object draw(bool may_stay_on_device) const;

  // Throws ValueError if writing one of the call's views may change another, or itself. Only
  // `in_place`, if not null, may instead have the very same elements.
  void require_apart(const View& written, const View* in_place = nullptr) const;
  // The same, but it lets any view have the very same elements, which the runtime then judges.
  void require_same_or_apart(const View& written) const;

  // Calls `work` on the arrays' device, without the GIL.
  void run(const std::function<ww_status(ww_handle*, CUstream)>& work);

 private:
  struct Operand : View {
    std::string name;
    Address given_address = 0;
    bool written = false;
    nb::object tensor;           // Set for a PyTorch tensor.
    bool is_versioned = false;   // Autograd must learn that it is written.
    std::optional<Memory> copy;  // The emulator cannot reach the host's memory.

    runtime::Footprint footprint() const;
    bool spans_into(const Operand& other) const;
    bool has_the_elements_of(const Operand& other) const;
  };

  Operand& borrow(std::string_view name, nb::handle array, bool written);
  std::size_t planned_bytes(const Planner& plan, std::optional<std::size_t> limit) const;
  void require_apart_unless(const View& written,
                            const std::function<bool(const View&)>& may_be) const;
  void follow_stream(const View& view, bool must_wait);
  void copy_in(Operand& operand) const;
  void copy_out(const Operand& operand) const;
  int device() const;

  nb::object library_;
  std::list<Operand> operands_;
  nb::object first_array_;
  nb::handle allocated_;  // The latest result of allocate(), of which autograd knows nothing yet.
  std::optional<Address> stream_;
  bool stream_is_chosen_ = false;
  bool has_hidden_streams_ = false;  // Some array's library does not say where it works.
};

// `given` is a number, or an array of one float32 to be read on the device.
void set_factor(Call& call, const char* name, nb::handle given, float& value,
                const float*& pointer);

// Copies the elements from `axis` inwards between two places in host memory, both laid out as
// `view`.
void copy_elements(const View& view, std::size_t axis, const std::byte* from, std::byte* to);

// A power of two, up to 16.
std::int32_t alignment_of(const void* pointer);

// Without a `seed`, each call gets a new one, which follows torch.manual_seed() on PyTorch's
// tensors. `offset` is a number, or an array of one.
void set_random(Call& call, nb::handle seed, nb::handle offset, std::uint64_t& seed_value,
                std::uint64_t& offset_value, const std::uint64_t*& offset_pointer);

// None, or the name of a ww_activation or of a type of arithmetic.
std::int32_t activation_named(nb::handle name);
std::int32_t precision_named(nb::handle name, ww_type operands);

}  // namespace warpwright::python
