// What a catalog of format version 1 knew. It does not say so itself.
#pragma once

#include "lib/schema/schema.hpp"

namespace warpwright::runtime {

// The fields and values of a product and of a convolution, and then all of pooling.
const std::vector<Declaration>& operations_of_release_0_1();

// What a handle has before any catalog: the built-in operations, and pooling as it was then.
Schemas basic_schemas();

}  // namespace warpwright::runtime
