// warpwright bench: times the library on a list of shapes, beside cuBLASLt or cuDNN.
#include "cli/measuring/campaign.hpp"
#include "cli/verb.hpp"

namespace warpwright::cli {
namespace {

int bench(Options& options) {
  Campaign::Flags flags;
  flags.add_to(options);
  options.flag("best", flags.search,
               "time every legal variant and launch parameter, and report the fastest");
  options.parse();
  flags.shapes.find_operation(flags.rig.library.catalogs);
  return Campaign(flags).run();
}

const Verb verb("bench", "Time the kernels, beside cuBLASLt or cuDNN",
                "warpwright bench gemm --shapes benchmarks/shapes/large.csv --dtype f16 --peer "
                "--csv large.csv\n"
                "warpwright bench conv --shapes benchmarks/shapes/convnets.csv --dtype f16 --peer\n"
                "warpwright bench gemm -m 3072 -n 64 -k 3072 --best --candidates times.csv",
                bench);

}  // namespace
}  // namespace warpwright::cli
