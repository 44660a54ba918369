/* Apart from the core, so that only programs that want the default kernels link them. */
#include <warpwright/warpwright.h>

ww_status ww_create(ww_handle** handle) {
  const ww_catalog* catalog = ww_default_catalog();
  const ww_options options = {.size = sizeof options, .catalogs = &catalog, .catalog_count = 1};
  return ww_create_from(&options, handle);
}
