// SPDX-License-Identifier: MIT
/* Every inline call of the headers, once more as a symbol, for languages that cannot inline C. */
#define UO_INLINE UO_API

#include <unsafeobj.h>
