// Barriers of a block and of a cluster, fences, and what orders one kernel after another.
#include <fmt/core.h>

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

using sass::OperandKind;

// A warp arrives as one, so its paths first wait for each other.
bool converge(Step& step) {
  Paths& paths = step.warp.paths;
  if (paths.count() == 1) return true;
  if (!paths.meet(Paths::whole_warp, all_lanes)) {
    step.stall("other lanes of its warp, at a barrier");
    return false;
  }
  step.lanes = paths.lanes();
  return true;
}

Barrier& block_barrier(Step& step, uint32_t index, uint32_t threads) {
  Block& block = step.block();
  if (index >= block.barriers.size() || threads % warp_size != 0) {
    throw Fault{fmt::format("barrier {} for {} threads does not exist", index, threads),
                {{"a block has barriers 0 to 15, which count whole warps"}}};
  }
  Barrier& barrier = block.barriers[index];
  const uint32_t warps = threads == 0 ? block.warps.size() : threads / warp_size;
  if (barrier.arrived != 0 && barrier.expected != warps) {
    throw Fault{fmt::format("barrier {} is asked to count {} threads while it is counting {}",
                            index, warps * warp_size, barrier.expected * warp_size)};
  }
  barrier.expected = warps;
  return barrier;
}

// BAR.SYNC|ARV|RED index, [threads], [vote]
Handler synchronize_block(Decoder& decoder) {
  const bool waits = decoder.require({"ARV", "SYNC", "RED"}) != 0;
  const int reduction = decoder.choose({"POPC", "AND", "OR"});
  decoder.ignore({"DEFER_BLOCKING"});
  const Source index = decoder.integer();
  const bool counted = decoder.operands_left() > 0 && !decoder.at_predicate();
  const Source threads = counted ? decoder.integer() : Source();
  // One register holds both numbers, if registers give both.
  const bool packed = !threads.slot.is_fixed() && threads.slot.index() == index.slot.index();
  const Predicate vote = decoder.optional_predicate();
  return [=](Step& step) {
    Warp& warp = step.warp;
    if (!warp.at_barrier) {
      if (!converge(step)) return;
      const uint32_t number = step.scalar(index), count = step.scalar(threads);
      Barrier& barrier = packed ? block_barrier(step, number & 0xf, count >> 16 & 0xfff)
                                : block_barrier(step, number, count);
      step.require_defined(step.taint_of(vote), "is a barrier's vote");
      barrier.outcome.votes += std::popcount(step.test(vote) & step.lanes);
      barrier.outcome.voters += std::popcount(step.lanes);
      barrier.arrive(warp, waits ? &warp.block_barrier : nullptr);
      step.block().open_if_complete(barrier);
      warp.at_barrier = waits;
      if (!waits) return;
    }
    if (!warp.block_barrier) return step.stall("a barrier");
    const auto& [clock, votes, voters] = *warp.block_barrier;
    warp.clock.join(clock);
    if (reduction != Decoder::absent) {
      warp.barrier_result = std::array<uint32_t, 3>{votes, votes == voters, votes != 0}[reduction];
    }
    warp.block_barrier.reset();
    warp.at_barrier = false;
  };
}

Handler barrier_result(Decoder& decoder) {
  decoder.require({"RESULT"});
  const Slot d = decoder.destination(), holds = decoder.optional_predicate_destination();
  return [=](Step& step) {
    step.write(d, broadcast(step.warp.barrier_result));
    step.set(holds, step.warp.barrier_result != 0 ? all_lanes : 0);
  };
}

Handler arrive_in_cluster(Decoder& /*decoder*/) {
  return [](Step& step) {
    if (!converge(step)) return;
    Barrier& barrier = step.cluster().barrier;
    auto* ticket = &step.warp.cluster_barrier;
    if (ticket->has_value() || std::ranges::count(barrier.tickets, ticket) != 0) {
      throw Fault{"the warp arrives at the cluster's barrier again without having waited"};
    }
    barrier.arrive(step.warp, ticket);
    step.cluster().open_if_complete();
  };
}

Handler wait_in_cluster(Decoder& /*decoder*/) {
  return [](Step& step) {
    if (!converge(step)) return;
    if (!step.warp.cluster_barrier) return step.stall("the cluster's barrier");
    step.warp.clock.join(step.warp.cluster_barrier->clock);
    step.warp.cluster_barrier.reset();
  };
}

Handler wait_for_previous_kernel(Decoder& /*decoder*/) {
  return [](Step& step) { step.warp.clock.see(previous_kernel); };
}

// The scheduler limits the work that may follow.
Handler start_next_kernel(Decoder& /*decoder*/) {
  return [](Step& step) {
    if (!step.warp.clock.has_seen(previous_kernel)) {
      step.report(
          {Kind::early_signal,
           "the next kernel is started while the previous one may still be running",
           {{"a kernel that signals and then waits can hang a GPU that processes share: put "
             "griddepcontrol.launch_dependents (PREEXIT) after griddepcontrol.wait"}}});
    }
    if (!step.block().signal) step.block().signal = step.offset;
  };
}

Handler fence_proxy(Decoder& decoder) {
  decoder.require({"VIEW"});
  decoder.require({"ASYNC"});
  const bool covers_shared = decoder.choose({"S", "G"}) != 1;
  return [=](Step& step) {
    if (!covers_shared) return;
    step.warp.clock.fence();
    step.warp.start_epoch();
  };
}

// Emulated memory is sequentially consistent and has no caches, so these have nothing to do.
Handler order_memory(Decoder& decoder) {
  decoder.ignore(
      {"SC", "ALL", "CTA", "SM", "GPU", "SYS", "VC", "IVALL", "E", "PF1", "PF2", "PML2", "RML2"});
  if (decoder.at(OperandKind::memory)) decoder.address(true);
  return [](Step&) {};
}

// setmaxnreg: USETMAXREG.DEALLOC count, or USETMAXREG.TRY_ALLOC succeeded, count.
Handler resize_registers(Decoder& decoder) {
  const bool grows = decoder.require({"DEALLOC", "TRY_ALLOC"}) == 1;
  decoder.require({"CTAPOOL"});
  const Slot succeeded = decoder.optional_predicate_destination();
  const auto count = static_cast<int>(decoder.immediate());
  return [=](Step& step) {
    const int more = count - step.warp.register_limit;
    if (grows ? more < 0 : more > 0) {
      throw Fault{fmt::format("the warp cannot {} from {} registers to {}",
                              grows ? "grow" : "shrink", step.warp.register_limit, count)};
    }
    const bool available = more <= step.block().free_registers;
    step.set(succeeded, available ? all_lanes : 0);
    if (!available) return step.poll("registers that other warps give up");
    step.block().free_registers -= more;
    step.warp.register_limit = count;
    ++step.cluster().events;
  };
}

}  // namespace

Opcodes barrier_opcodes() {
  return {{"BAR", synchronize_block},
          {"B2R", barrier_result},
          {"UCGABAR_ARV", arrive_in_cluster},
          {"UCGABAR_WAIT", wait_in_cluster},
          {"ACQBULK", wait_for_previous_kernel},
          {"PREEXIT", start_next_kernel},
          {"FENCE", fence_proxy},
          {"MEMBAR", order_memory},
          {"ERRBAR", order_memory},
          {"CGAERRBAR", order_memory},
          {"CCTL", order_memory},
          {"USETMAXREG", resize_registers}};
}

}  // namespace warpwright::emulator
