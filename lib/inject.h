/* SPDX-License-Identifier: MIT */
/*
 * Injection points mark each step of an algorithm after which a death or a stall matters. Tests
 * build the library with UO_INJECT, and supply uo_inject() to kill or stop the process there.
 */
#ifndef UO_INJECT_H
#define UO_INJECT_H

#ifdef UO_INJECT
void uo_inject(const char *point);
#else
#define uo_inject(point) ((void)0)
#endif

#endif
