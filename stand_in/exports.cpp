// Defines the functions that the build has listed in exports.inc. They are weak, so that a library
// can define one in the ordinary way.
#include "stand_in/entries.hpp"

using warpwright::stand_in::Word;

#define WW_EXPORT(name)                                                                      \
  extern "C" [[gnu::weak]] Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, \
                                     Word h, Word i, Word j, Word k, Word l, Word m, Word n, \
                                     Word o, Word p) {                                       \
    return warpwright::stand_in::dispatch(#name,                                             \
                                          {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}); \
  }
#include "exports.inc"
