// The process's handle and driver, and what lives on a device.
#pragma once

#include "lib/driver.hpp"
#include "python/native/view.hpp"

namespace warpwright::python {

const runtime::Driver& driver();
bool is_emulator();
// The handle in a capsule from new_handle(), or for None that of the default library. It needs the
// GIL, and what it gives is never destroyed.
ww_handle* handle(nb::handle capsule = nb::none());
ww_handle* default_handle();  // It needs no GIL.
// Changes whenever a plan of the default library might come out differently, or must be recorded.
std::int64_t tuning_generation();

// Each throws StatusError unless it is given success. `action` completes "could not ...".
void check(CUresult result, const char* action);
void check(ww_status status);

inline CUstream as_stream(Address stream) { return reinterpret_cast<CUstream>(stream); }

int current_device();  // 0 for a thread without a context.

// Makes the consumer's later work wait for what the producer has been given so far.
void order_streams(Address producer, Address consumer);

// Keeps the thread's context if that is on the device, and else visits the primary one.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  std::optional<CUcontext> previous_;
};

class Memory {
 public:
  // Pooled memory is taken and returned in the order of the default stream, and so of every
  // blocking stream. Freeing the other kind waits for the device.
  Memory(std::size_t bytes, int device, bool pooled);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  Address address() const { return address_; }

 private:
  CUdeviceptr address_ = 0;
  int device_;
  bool pooled_;
};

}  // namespace warpwright::python
