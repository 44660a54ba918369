// Barriers of a block and of a cluster, fences, and what orders one kernel after another.
#include <fmt/core.h>

#include "emulator/instructions/form.hpp"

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
Handler synchronize_block(Form& form) {
  const bool waits = form.require({"ARV", "SYNC", "RED"}) != 0;
  const int reduction = form.choose({"POPC", "AND", "OR"});
  form.ignore({"DEFER_BLOCKING"});
  const Source index = form.integer();
  const bool counted = form.operands_left() > 0 && !form.at_predicate();
  const Source threads = counted ? form.integer() : Source();
  // One register holds both numbers, if registers give both.
  const bool packed = !threads.slot.is_fixed() && threads.slot.index() == index.slot.index();
  const Predicate vote = form.optional_predicate();
  return [=](Step& step) {
    Warp& warp = step.warp;
    if (!warp.at_barrier) {
      if (!converge(step)) return;
      const uint32_t number = step.scalar(index), count = step.scalar(threads);
      Barrier& barrier = packed ? block_barrier(step, number & 0xf, count >> 4 & 0xfff)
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
    if (reduction != Form::absent) {
      warp.barrier_result = std::array<uint32_t, 3>{votes, votes == voters, votes != 0}[reduction];
    }
    warp.block_barrier.reset();
    warp.at_barrier = false;
  };
}

Handler barrier_result(Form& form) {
  form.require({"RESULT"});
  const Slot d = form.destination(), holds = form.optional_predicate_destination();
  return [=](Step& step) {
    step.write(d, broadcast(step.warp.barrier_result));
    step.set(holds, step.warp.barrier_result != 0 ? all_lanes : 0);
  };
}

Handler arrive_in_cluster(Form& /*form*/) {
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

Handler wait_in_cluster(Form& /*form*/) {
  return [](Step& step) {
    if (!converge(step)) return;
    if (!step.warp.cluster_barrier) return step.stall("the cluster's barrier");
    step.warp.clock.join(step.warp.cluster_barrier->clock);
    step.warp.cluster_barrier.reset();
  };
}

Handler wait_for_previous_kernel(Form& /*form*/) {
  return [](Step& step) { step.warp.clock.see(previous_kernel); };
}

Handler fence_proxy(Form& form) {
  form.require({"VIEW"});
  form.require({"ASYNC"});
  const bool covers_shared = form.choose({"S", "G"}) != 1;
  return [=](Step& step) {
    if (!covers_shared) return;
    step.warp.clock.fence();
    step.warp.start_epoch();
  };
}

// Emulated memory is sequentially consistent and has no caches, so these have nothing to do.
Handler order_memory(Form& form) {
  form.ignore({"SC", "ALL", "CTA", "SM", "GPU", "SYS", "VC", "IVALL", "E", "PF1", "PF2"});
  if (form.at(OperandKind::memory)) form.address(true);
  return [](Step&) {};
}

// setmaxnreg: USETMAXREG.DEALLOC count, or USETMAXREG.TRY_ALLOC succeeded, count.
Handler resize_registers(Form& form) {
  const bool grows = form.require({"DEALLOC", "TRY_ALLOC"}) == 1;
  form.require({"CTAPOOL"});
  const Slot succeeded = form.optional_predicate_destination();
  const auto count = static_cast<int>(form.immediate());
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
    ++step.grid().events;
  };
}

}  // namespace

Opcodes barrier_opcodes() {
  return {{"BAR", synchronize_block},
          {"B2R", barrier_result},
          {"UCGABAR_ARV", arrive_in_cluster},
          {"UCGABAR_WAIT", wait_in_cluster},
          {"ACQBULK", wait_for_previous_kernel},
          {"PREEXIT", order_memory},
          {"FENCE", fence_proxy},
          {"MEMBAR", order_memory},
          {"ERRBAR", order_memory},
          {"CGAERRBAR", order_memory},
          {"CCTL", order_memory},
          {"USETMAXREG", resize_registers}};
}

}  // namespace warpwright::emulator
