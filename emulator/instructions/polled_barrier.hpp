// The mbarrier of chips before sm_90: two ordinary words of shared memory, which ptxas sets up with
// a store and polls with a load. The first holds the negated count in 30 bits. The second counts
// up from that, so that the last arrival carries into its top bit, which is the phase.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

// ATOMS.ARRIVE, or ARRIVES, which arrives once the thread's earlier copies are complete.
Handler arrive_at_polled_barrier(Decoder& decoder, bool after_copies);

// A load of a barrier's second word orders the warp after the phases that have ended.
void observe_polled_barriers(Step& step, const WideLanes& addresses);

}  // namespace warpwright::emulator
