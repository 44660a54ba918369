// Which cluster multiplies which steps of which patch. stream_k.py gives the arguments.
//
// Whole waves come first. Each patch that is left has a head, in equal parts for clusters of their
// own, and a tail. The spare clusters, the helpers, take one tail after another, and cut up the
// tails that do not fill a round. With five patches left for seven clusters:
//
//              head                tail
//   patch 0  | cluster 0         | 5     |
//   patch 1  | cluster 1         | 6     |
//   patch 2  | cluster 2         | 5     |
//   patch 3  | cluster 3         | 6     |
//   patch 4  | cluster 4         | 5 | 6 |
//
// So neighbouring patches are at the same k at the same time, and share their operands in L2. They
// would not if their steps were laid end to end, as in kit::Partition.
#pragma once

#include <cstdint>

// Consecutive steps of one patch.
struct Span {
  uint32_t patch;
  int first_step, steps;  // A cluster's spans end with one of no steps.
  uint32_t number;        // Among the patch's spans, in the order of k.
};

struct StreamK {
  __device__ Span span(uint32_t cluster, uint32_t index) const {
    if (index < waves) return {index * clusters + cluster, 0, head + tail, 0};
    const uint32_t round = index - waves;
    if (cluster < parts * shared) {
      if (round > 0) return {};
      const uint32_t part = cluster / shared;
      const int first = part * part_steps;
      return {whole + cluster % shared, first, min(part_steps, head - first), part};
    }
    const uint32_t helper = cluster - parts * shared, cut_patches = shared - uncut;
    if (tail == 0 || round > rounds) return {};
    if (round < rounds) return {whole + round * helpers + helper, head, tail, parts};
    if (helper >= cut_patches * cuts) return {};
    const uint32_t cut = helper / cut_patches;
    const int first = head + cut * cut_steps;
    return {whole + uncut + helper % cut_patches, first, cut_steps, parts + cut};
  }

  __device__ bool is_whole(const Span& span) const { return span.steps > 0 && span.patch < whole; }

  // How many spans the shared patches before this one have.
  __device__ uint32_t spans_before(uint32_t patch) const {
    const uint32_t index = patch - whole;
    return index * parts + (tail == 0 ? 0 : min(index, uncut) + (max(index, uncut) - uncut) * cuts);
  }

  uint32_t clusters, waves, whole, shared;  // The last two count patches.
  int head, tail, part_steps, cut_steps;
  uint32_t parts, helpers, rounds, uncut, cuts;
};
