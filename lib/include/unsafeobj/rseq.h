/* SPDX-License-Identifier: MIT */
/*
 * The restartable sequences behind a counter's add. Nothing here is for callers.
 *
 * Each section reads the CPU number, compares the counter's generation, and ends in the one store
 * to that CPU's cell. The kernel restarts a section that is preempted, migrated or signalled, so no
 * two writers of a cell overlap, and a killed one has either stored or not. They return false,
 * having done nothing, if the thread has no rseq area or the counter is gone.
 */
#ifndef UNSAFEOBJ_RSEQ_H
#define UNSAFEOBJ_RSEQ_H

#include <unsafeobj/base.h>

#if (defined(__x86_64__) || defined(__aarch64__)) && defined(__LP64__)
#include <sys/rseq.h>

/* clang-format off */
#define UO_TEXT_(x) #x
#define UO_STRING_(x) UO_TEXT_(x)

/*
 * Labels: 0 arms the section, 1 starts it, 2 follows its store, 3 is its struct rseq_cs and 4 its
 * abort handler. The "?" keeps each piece in the section group of an inline C++ caller.
 */
#define UO_RSEQ_DESCRIPTOR_					\
	".pushsection __rseq_cs, \"aw?\"\n"			\
	".balign 32\n"						\
	"3: .long 0, 0\n"					\
	".quad 1f, 2f - 1f, 4f\n"				\
	".popsection\n"

#ifdef __x86_64__
/* Going through %fs is twice as fast as loading the thread pointer. */
#define UO_RSEQ_AREA_ __rseq_offset
#define UO_RSEQ_DISARM_ "movq $0, %%fs:%c1(%0)"
/* The signature is the operand of a ud1, so that disassemblers stay in step. */
#define UO_RSEQ_(add, operand, ...)				\
	__asm__ __volatile__ goto(				\
		UO_RSEQ_DESCRIPTOR_				\
		".pushsection __rseq_abort, \"ax?\"\n"		\
		".byte 0x0f, 0xb9, 0x3d\n"			\
		".long " UO_STRING_(RSEQ_SIG) "\n"		\
		"4: jmp 0f\n"					\
		".popsection\n"					\
		"0: leaq 3b(%%rip), %%rax\n"			\
		"movq %%rax, %%fs:%c[cs](%[area])\n"		\
		"1: movl %%fs:%c[cpu](%[area]), %%eax\n"	\
		"testl %%eax, %%eax\n"				\
		"js %l[refused]\n"				\
		"cmpl %[generation], -4(%[object])\n"		\
		"jne %l[refused]\n"				\
		"imulq %[plane], %%rax\n"			\
		add						\
		"2:\n"						\
		: : UO_RSEQ_INPUTS_, operand			\
		: "memory", "cc", "rax" __VA_ARGS__ : refused)
#define UO_RSEQ_ADD_(step) UO_RSEQ_("addq %[n], (%[cell], %%rax)\n", [n] "er"(step), )
#define UO_RSEQ_FADD_(step)					\
	UO_RSEQ_("movsd (%[cell], %%rax), %%xmm15\n"		\
		 "addsd %[n], %%xmm15\n"			\
		 "movsd %%xmm15, (%[cell], %%rax)\n", [n] "x"(step), , "xmm15")
#else
#define UO_RSEQ_AREA_ ((uintptr_t)__builtin_thread_pointer() + __rseq_offset)
#define UO_RSEQ_DISARM_ "str xzr, [%0, %1]"
#define UO_RSEQ_(add, operand, ...)				\
	__asm__ __volatile__ goto(				\
		UO_RSEQ_DESCRIPTOR_				\
		"b 4f\n"					\
		".inst " UO_STRING_(RSEQ_SIG_CODE) "\n"		\
		"4: adrp x15, 3b\n"				\
		"add x15, x15, :lo12:3b\n"			\
		"str x15, [%[area], %[cs]]\n"			\
		"1: ldr w15, [%[area], %[cpu]]\n"		\
		"ldur w14, [%[object], -4]\n"			\
		"cmp w15, 0\n"					\
		"ccmp w14, %w[generation], 0, ge\n"		\
		"b.ne %l[refused]\n"				\
		"madd x15, x15, %[plane], %[cell]\n"		\
		add						\
		"2:\n"						\
		: : UO_RSEQ_INPUTS_, operand			\
		: "memory", "cc", "x14", "x15" __VA_ARGS__ : refused)
#define UO_RSEQ_ADD_(step)						\
	UO_RSEQ_("ldr x14, [x15]\n"				\
		 "add x14, x14, %[n]\n"				\
		 "str x14, [x15]\n", [n] "r"(step), )
#define UO_RSEQ_FADD_(step)					\
	UO_RSEQ_("ldr d31, [x15]\n"				\
		 "fadd d31, d31, %d[n]\n"			\
		 "str d31, [x15]\n", [n] "w"(step), , "v31")
#endif

#define UO_RSEQ_INPUTS_									\
	[area] "r"(area), [cs] "i"(offsetof(struct rseq, rseq_cs)),			\
	[cpu] "i"(offsetof(struct rseq, cpu_id)), [object] "r"(object),			\
	[generation] "r"(generation), [cell] "r"(cell), [plane] "r"(plane)
/* clang-format on */

UO_HELPER_ bool uo_rseq_add_(const uint64_t *object, uint32_t generation, uint64_t *cell,
			     uint64_t plane, bool is_float, int64_t integer, double real)
{
	/* glibc keeps the area even where it could not register it, with a negative cpu_id. */
	uintptr_t area = UO_RSEQ_AREA_;
	bool added = false;

	if (is_float)
		UO_RSEQ_FADD_(real);
	else
		UO_RSEQ_ADD_(integer);
	added = true;
refused:
#if defined(__PIC__) && !defined(__PIE__)
	/* The kernel kills a thread whose descriptor has gone with a dlclose(). */
	__asm__ __volatile__(UO_RSEQ_DISARM_ : : "r"(area), "i"(offsetof(struct rseq, rseq_cs)));
#endif
	return added;
}
#else
#define uo_rseq_add_(...) false
#endif

#endif
