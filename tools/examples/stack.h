/* SPDX-License-Identifier: MIT */
/*
 * A lock-free stack shared by processes, with no hazard pointers and no epochs.
 *
 * A node is pushed once, and a reused slot gets a new ref. So a CAS on the top succeeds only if
 * that very node was never popped. A slow pop may read a node that has been freed: that is safe,
 * and its CAS then fails.
 *
 * Each operation takes effect in its one CAS, so a kill never breaks the stack. It costs at most
 * the node in the victim's hands: one not yet pushed, or one just popped.
 */
#ifndef STACK_H
#define STACK_H

#include <unsafeobj.h>

struct node {
	int64_t value;
	uo_ref next;
};
UO_LAYOUT(node, UO_FIELD(value), UO_REF_TO(next, node));

struct stack {
	uo_ref top;
};
UO_LAYOUT(stack, UO_REF_TO(top, node));

/* False if the heap is full. */
static inline bool push(struct uo_heap *heap, struct stack *stack, int64_t value)
{
	struct node *node = uo_new(heap, node);
	uo_ref top;

	if (!node)
		return false;
	node->value = value;
	do {
		top = uo_get(&stack->top);
		uo_put(&node->next, top);
	} while (!uo_cas(&stack->top, top, uo_ref_of(heap, node)));
	return true;
}

/* False if the stack is empty. */
static inline bool pop(struct uo_heap *heap, struct stack *stack, int64_t *value)
{
	struct node *node;
	uo_ref top;

	do {
		top = uo_get_ordered(&stack->top);
		if (!top)
			return false;
		node = uo_address(heap, top);
	} while (!uo_cas(&stack->top, top, uo_get(&node->next)));
	*value = node->value;
	uo_free(heap, top);
	return true;
}

#endif
