// SPDX-License-Identifier: GPL-2.0-only
/* The bounded queue. Each test runs on a queue of bytes and on a queue of refs. */
#include <poll.h>

#include "kselftest_harness.h"
#include "probe.h"

#define MAX_SIZE 200
#define SENDERS 256
#define MESSAGES 1000 /* for each sender */

/* Its size and its filling follow from who sent it and when, so a torn one shows. */
struct message {
	uint32_t sender, number;
	uint8_t filling[MAX_SIZE - 8];
};

/* What the processes of a test have sent and received. */
static struct ledger {
	uint32_t sent[SENDERS]; /* calls that returned */
	uint32_t received;
	uint8_t seen[SENDERS][MESSAGES];
} * ledger;

static struct uo_heap *heap;
static struct uo_queue *queue;
static bool refs;
static uint32_t expected[SENDERS]; /* the lowest number that this process may see next */

static struct uo_queue *open_queue(const char *name, size_t capacity)
{
	return refs ? uo_queue_open_refs(heap, name, capacity) :
		      uo_queue_open(heap, name, capacity, MAX_SIZE);
}

static void start(size_t capacity)
{
	uo_queue_close(queue);
	MUST((queue = open_queue(NULL, capacity)));
	ledger = shared(sizeof(*ledger));
	memset(expected, 0, sizeof(expected));
}

static struct uo_queue_info info(void)
{
	struct uo_queue_info result;

	MUST(!uo_queue_stat(queue, &result));
	return result;
}

static size_t compose(struct message *message, uint32_t sender, uint32_t number)
{
	message->sender = sender;
	message->number = number;
	memset(message->filling, sender * 31 + number + 1, sizeof(message->filling));
	return 8 + (sender + number * 37) % (sizeof(message->filling) + 1);
}

static int put(uint32_t sender, uo_deadline deadline)
{
	struct message message;
	size_t size = compose(&message, sender, ledger->sent[sender]);
	int error = refs ? uo_queue_send_ref(queue, uo_new_bytes(heap, &message, size), deadline) :
			   uo_queue_send(queue, &message, size, deadline);

	uo_fetch_add(&ledger->sent[sender], !error);
	return error;
}

/* Receives a message that must be whole, new, and later than the last one from its sender. */
static int get(uo_deadline deadline)
{
	struct message message, right;
	uo_ref ref;
	int size = refs ? uo_queue_receive_ref(queue, &ref, deadline) :
			  uo_queue_receive(queue, &message, sizeof(message), deadline);

	if (size < 0)
		return size;
	if (refs) {
		MUST((size = uo_length(heap, ref)) > 0);
		memcpy(&message, uo_elements(heap, ref, UO_U8, NULL), size);
		MUST(!uo_free(heap, ref));
	}
	MUST((size_t)size == compose(&right, message.sender, message.number));
	MUST(!memcmp(&message, &right, size) && message.number >= expected[message.sender]);
	expected[message.sender] = message.number + 1;
	MUST(!uo_swap(&ledger->seen[message.sender][message.number], 1));
	uo_fetch_add(&ledger->received, 1);
	return 0;
}

/* Empties the queue, and counts the messages whose send returned but which nobody has. */
static unsigned int drain(void)
{
	unsigned int lost = 0;

	while (!get(UO_NOW))
		;
	MUST(errno == ETIMEDOUT && !info().depth);
	for (int sender = 0; sender < SENDERS; sender++)
		for (uint32_t i = 0; i < ledger->sent[sender]; i++)
			lost += !ledger->seen[sender][i];
	return lost;
}

#define VICTIM(point, nth, signal, call) SPAWN(inject(point, nth, signal); MUST(call))

/* reap(), and if the child was killed, waits until the module knows. */
static int outcome(pid_t pid, unsigned int clients_left)
{
	int status = reap(pid);

	if (status != STOPPED)
		EVENTUALLY(stat_of(heap).nr_clients <= clients_left);
	return status;
}

static void leave_dead_sender(void)
{
	MUST(outcome(VICTIM("queue.send.written", 1, SIGKILL, !put(9, UO_NOW)), 1) == KILLED);
}

static int watch(unsigned int what)
{
	int poller = uo_poller(heap);

	MUST(poller >= 0 && !uo_queue_watch(queue, poller, what, what + 7));
	return poller;
}

/* The type of the poller's one event, or 0 if it has none. */
static int event_on(int poller, uint64_t cookie)
{
	struct pollfd fd = { .fd = poller, .events = POLLIN };
	struct uo_event events[2];

	if (!poll(&fd, 1, 0))
		return 0;
	MUST(uo_events(poller, events, 2) == 1);
	MUST(events[0].type != UO_EVENT_NOTIFY || events[0].value == cookie);
	return events[0].type;
}

FIXTURE(of){};
FIXTURE_VARIANT(of)
{
	bool refs;
};
FIXTURE_VARIANT_ADD(of, bytes){ false };
FIXTURE_VARIANT_ADD(of, refs){ true };

FIXTURE_SETUP(of)
{
	heap = new_heap(64 << 20);
	refs = variant->refs;
	start(3);
}

FIXTURE_TEARDOWN(of)
{
}

TEST_F(of, holds_exactly_its_capacity)
{
	for (uint32_t capacity = 1; capacity <= 65; capacity += capacity < 5 ? 1 : 12) {
		start(capacity);
		for (int lap = 0; lap < 3; lap++) {
			ASSERT_FALSE(put(0, UO_NOW) || get(UO_NOW));
			for (uint32_t i = 1; i <= capacity; i++)
				ASSERT_TRUE(!put(0, UO_NOW) && info().depth == i);
			ASSERT_EQ(put(0, UO_NOW), -ETIMEDOUT);
			ASSERT_EQ(drain(), 0);
		}
	}
}

TEST_F(of, is_found_by_name_and_shape)
{
	struct uo_queue *same;

	for (int i = 0; i < 8; i++)
		SPAWN(MUST((queue = open_queue("jobs", 8)) && !put(i, UO_NOW)));
	ASSERT_TRUE(reap_all());
	ASSERT_TRUE((queue = uo_queue_find(heap, "jobs")) && (same = open_queue("jobs", 8)));
	ASSERT_TRUE(info().depth == 8 && info().capacity == 8 && info().refs == refs);
	ASSERT_TRUE(!open_queue("jobs", 9) && errno == EEXIST && strstr(uo_error(), "not 9"));
	ASSERT_TRUE(!uo_queue_open(heap, "jobs", 8, 8) && errno == EEXIST);
	ASSERT_TRUE(!uo_queue_find(heap, "other") && errno == ENOENT);
	ASSERT_EQ(uo_bind(heap, "other", NULL, uo_new_bytes(heap, "x", 1), 0), 1);
	ASSERT_TRUE(!open_queue("other", 8) && errno == EPROTOTYPE);
	ASSERT_EQ(uo_delete(heap, "jobs"), 0);
	ASSERT_TRUE(put(0, UO_NOW) == -ESTALE && get(UO_NOW) == -ESTALE);
}

TEST_F(of, refuses_misuse)
{
	uo_ref ref = uo_new_bytes(heap, "x", 1);

	ASSERT_TRUE(!open_queue("q", 0) && errno == ERANGE);
	ASSERT_TRUE(!open_queue("q", UO_QUEUE_MAX_CAPACITY + 1) && errno == ERANGE);
	ASSERT_TRUE(!uo_queue_open(heap, "q", 1, UO_QUEUE_MAX_SIZE + 1) && errno == ERANGE);
	ASSERT_TRUE(!uo_queue_open(heap, "q", 4, UO_QUEUE_MAX_SIZE) && errno == ENOSPC);
	ASSERT_EQ(uo_queue_watch(queue, uo_poller(heap), 2, 0), -EINVAL);
	ASSERT_TRUE(!uo_free(heap, ref) && uo_queue_send_ref(queue, ref, UO_NOW) == -ENXIO);
	refs = !refs;
	ASSERT_TRUE(put(0, UO_NOW) == -EPROTOTYPE && get(UO_NOW) == -EPROTOTYPE);
}

TEST_F(of, lets_a_reader_look_but_not_touch)
{
	const char *name = text("queue-%d", getpid());

	ASSERT_TRUE((heap = uo_open(name, UO_CREATE)) && (queue = open_queue("q", 1)));
	ASSERT_EQ(put(0, UO_NOW), 0);
	SPAWN(MUST(!put(0, UO_FOREVER)));
	ASSERT_TRUE((queue = uo_queue_find(uo_open(name, UO_RDONLY), "q")));
	EVENTUALLY(info().senders == 1 && !info().receivers && info().depth == 1);
	ASSERT_TRUE(put(1, UO_NOW) == -EACCES && get(UO_NOW) == -EACCES);
	ASSERT_TRUE((queue = open_queue("q", 1)) && !get(UO_NOW) && reap_all());
}

TEST(carries_every_size_and_keeps_what_does_not_fit)
{
	static const size_t sizes[] = { 0, 1, 47, 48, 49, 4096, 65536, 1 << 20 };
	char *out = malloc((1 << 20) + 1), *in = malloc(1 << 20);

	for (size_t i = 0; i <= 1 << 20; i++)
		out[i] = i % 251;
	heap = new_heap(0);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		ASSERT_TRUE((queue = uo_queue_open(heap, NULL, 2, sizes[i])));
		ASSERT_EQ(uo_queue_send(queue, out, sizes[i] + 1, UO_NOW), -EMSGSIZE);
		ASSERT_EQ(uo_queue_send(queue, out, sizes[i], UO_NOW), 0);
		ASSERT_EQ(uo_queue_send(queue, NULL, 0, UO_NOW), 0);
		if (sizes[i])
			ASSERT_EQ(uo_queue_receive(queue, in, sizes[i] - 1, UO_NOW), -EMSGSIZE);
		ASSERT_EQ(uo_queue_receive(queue, in, sizes[i], UO_NOW), (int)sizes[i]);
		ASSERT_EQ(memcmp(in, out, sizes[i]), 0);
		ASSERT_EQ(uo_queue_receive(queue, NULL, 0, UO_NOW), 0);
	}
}

TEST(shows_a_ref_only_while_it_is_queued)
{
	struct uo_field field;
	uint64_t value = 0;
	uo_ref ref;

	heap = new_heap(0);
	ASSERT_TRUE((queue = uo_queue_open_refs(heap, NULL, 100)));
	ASSERT_EQ(uo_field_find(heap, uo_layout_of(heap, info().ref), "refs", &field), 0);
	ASSERT_TRUE(field.kind == UO_REF && !uo_queue_send_ref(queue, info().ref, UO_NOW));
	ASSERT_TRUE(!uo_field_get(heap, info().ref, &field, 0, 0, &value) && value == info().ref);
	ASSERT_TRUE(!uo_queue_receive_ref(queue, &ref, UO_NOW) && ref == info().ref);
	ASSERT_TRUE(!uo_field_get(heap, info().ref, &field, 0, 0, &value) && !value);
}

TEST_F(of, gives_up_at_a_deadline_or_a_signal)
{
	uo_deadline deadline = uo_after(20 * MS);
	pid_t pid;

	ASSERT_TRUE(get(deadline) == -ETIMEDOUT && uo_expired(deadline));
	pid = SPAWN(catch_signal(SIGUSR1, 0); MUST(get(UO_FOREVER) == -EINTR));
	EVENTUALLY(info().receivers == 1);
	ASSERT_TRUE(!kill(pid, SIGUSR1) && !reap(pid));
	while (!put(0, deadline = uo_after(20 * MS)))
		;
	ASSERT_TRUE(errno == ETIMEDOUT && uo_expired(deadline) && !drain());
}

static void run_without_system_calls(void)
{
	uo_ref ref = info().ref;

	MUST(uo_self(heap));
	forbid_system_calls();
	for (int i = 0; i < 100; i++)
		MUST(refs ? !uo_queue_send_ref(queue, ref, UO_FOREVER) &&
				     !uo_queue_receive_ref(queue, &ref, UO_FOREVER) :
			    !put(0, UO_FOREVER) && !get(UO_FOREVER));
}

TEST_F(of, makes_no_system_call_even_beside_a_busy_watcher)
{
	int poller = watch(UO_QUEUE_MESSAGES);

	ASSERT_TRUE(!drain() && !put(0, UO_NOW) && event_on(poller, 7) && !get(UO_NOW));
	ASSERT_EQ(reap(SPAWN(run_without_system_calls())), 0);
}

TEST_F(of, tells_a_poller)
{
	int messages = watch(UO_QUEUE_MESSAGES), room = watch(UO_QUEUE_ROOM);

	for (int round = 0; round < 3; round++) {
		ASSERT_TRUE(!drain() && !event_on(messages, 7) && !put(0, UO_NOW));
		ASSERT_EQ(event_on(messages, 7), UO_EVENT_NOTIFY);
		while (!put(0, UO_NOW))
			;
		ASSERT_TRUE(!event_on(messages, 7) && !event_on(room, 8) && !get(UO_NOW));
		ASSERT_EQ(event_on(room, 8), UO_EVENT_NOTIFY);
	}
	ASSERT_TRUE(!drain() && !uo_queue_unwatch(queue, messages, UO_QUEUE_MESSAGES));
	ASSERT_TRUE(!put(0, UO_NOW) && !event_on(messages, 7));
}

/* The later sender's wake-up finds nothing to take, and the earlier one's has to serve both. */
TEST_F(of, wakes_enough_receivers_when_senders_finish_out_of_order)
{
	pid_t slow = VICTIM("queue.send.claimed", 1, SIGSTOP, !put(1, UO_NOW) && pause());

	ASSERT_EQ(reap(slow), STOPPED);
	for (int i = 0; i < 2; i++)
		SPAWN(MUST(!get(UO_FOREVER)); pause());
	EVENTUALLY(info().receivers == 2);
	ASSERT_EQ(put(0, UO_NOW), 0);
	EVENTUALLY(info().receivers == 2);
	ASSERT_TRUE(!ledger->received && !kill(slow, SIGCONT));
	EVENTUALLY(uo_get(&ledger->received) == 2);
}

enum role {
	SENDING,
	RECEIVING,
	RECOVERING
};

/* Halts a process at its @nth step, and goes three laps without it. False if it has none. */
static bool halt_at(enum role role, int nth, int signal, unsigned int *delays)
{
	int poller, status;
	bool delayed = false;
	pid_t pid;

	start(3);
	poller = watch(UO_QUEUE_MESSAGES);
	MUST(!drain());
	if (role == RECOVERING)
		leave_dead_sender();
	while (role != SENDING && !put(0, UO_NOW))
		;
	pid = VICTIM("queue.", nth, signal, !(role == SENDING ? put(1, UO_NOW) : get(UO_FOREVER)));
	status = outcome(pid, 1);
	MUST(!status || status == (signal == SIGKILL ? KILLED : STOPPED));
	get(UO_NOW);
	for (int i = 0; i < 9; i++)
		delayed |= put(0, UO_NOW) | get(UO_NOW);
	*delays += delayed;
	put(0, UO_NOW);
	if (status == STOPPED) {
		MUST(!kill(pid, SIGCONT));
		MUST(!outcome(pid, 1));
	}
	MUST(drain() <= (status == KILLED && role != SENDING) && !ledger->seen[9][0]);
	close(poller);
	return status;
}

TEST_F(of, dead_producer)
{
	for (enum role role = SENDING; role <= RECOVERING; role++) {
		unsigned int delays = 0, steps = 0;

		while (halt_at(role, steps + 1, SIGKILL, &delays))
			steps++;
		ASSERT_TRUE(steps >= 3 && !delays);
	}
}

TEST_F(of, a_stopped_peer_delays_others_only_while_it_holds_a_slot)
{
	for (enum role role = SENDING; role <= RECOVERING; role++) {
		unsigned int delays = 0, nth = 1;

		while (halt_at(role, nth, SIGSTOP, &delays))
			nth++;
		/* A send holds its slot for three steps, and each take() for two. */
		ASSERT_EQ(delays, role == SENDING ? 3 : 2U * (refs + (role == RECOVERING)));
	}
}

/* Only the death can wake the sleeper. It finishes if, and only if, the victim got far enough. */
TEST_F(of, wakes_a_sleeper_whose_waker_dies)
{
	for (int sending = 0; sending < 2; sending++) {
		for (int nth = 1, status = KILLED; status; nth++) {
			pid_t sleeper;

			start(1);
			ASSERT_TRUE(sending || !put(0, UO_NOW));
			sleeper = SPAWN(MUST(!(sending ? get(UO_FOREVER) : put(2, UO_FOREVER))));
			EVENTUALLY(info().senders + info().receivers);
			status = reap(VICTIM("queue.", nth, SIGKILL,
					     !(sending ? put(1, UO_NOW) : get(UO_NOW))));
			EVENTUALLY(stat_of(heap).nr_clients <= 2);
			if (sending) {
				EVENTUALLY(!info().depth);
				ASSERT_EQ(put(0, UO_NOW), 0);
			} else {
				get(UO_NOW);
			}
			ASSERT_TRUE(!outcome(sleeper, 1) && drain() <= !sending);
		}
	}
}

TEST_F(of, loses_no_wake_up_to_a_halted_waiter)
{
	static const char *const points[] = { "queue.wait.armed", "queue.wait.sleepy" };
	pid_t first, second;

	for (int i = 0; i < 2; i++) {
		first = VICTIM(points[i], 1, SIGSTOP, !get(UO_FOREVER));
		ASSERT_TRUE(reap(first) == STOPPED && !put(0, UO_NOW) && !kill(first, SIGCONT));
		ASSERT_EQ(outcome(first, 1), 0);
	}
	first = VICTIM("queue.wait.woken", 1, SIGKILL, !get(UO_FOREVER));
	EVENTUALLY(info().receivers == 1);
	second = SPAWN(MUST(!get(UO_FOREVER)));
	EVENTUALLY(info().receivers == 2);
	ASSERT_TRUE(!put(0, UO_NOW) && reap(first) == KILLED && !reap(second) && !drain());
}

/* Odd workers receive. Each dies by itself after @steps, unless it is killed first. */
static pid_t spawn_worker(int worker, uint32_t sender, int steps)
{
	return SPAWN(inject("queue.", steps, SIGKILL);
		     for (;;) MUST(!(worker % 2 ? get(UO_FOREVER) : put(sender, UO_FOREVER))));
}

TEST_F(of, flows_between_many_under_random_kills)
{
	unsigned int seed = 20270102, receivers_killed = 3, sender = 0, i;
	pid_t workers[6];
	siginfo_t death;

	start(5);
	for (i = 0; i < 6; i++)
		workers[i] = spawn_worker(i, sender++, 1 + rand_r(&seed) % 1000);
	while (sender < 20 + scaled(40)) {
		if (sender % 4) {
			ASSERT_EQ(waitid(P_ALL, 0, &death, WEXITED | WNOWAIT), 0);
			for (i = 0; workers[i] != death.si_pid; i++)
				;
		} else {
			i = rand_r(&seed) % 6;
		}
		slay(workers[i]);
		receivers_killed += i % 2;
		workers[i] = spawn_worker(i, sender++, 1 + rand_r(&seed) % 1000);
	}
	for (i = 0; i < 6; i++)
		slay(workers[i]);
	EVENTUALLY(stat_of(heap).nr_clients == 1);
	ASSERT_LE(drain(), receivers_killed);
	ASSERT_GT(ledger->received, sender);
}

static size_t size_of(uo_ref ref)
{
	return uo_layout(heap, uo_layout_of(heap, ref))->size + uo_length(heap, ref);
}

/* What loading a dump does: the same words in another heap, where the tokens mean nothing. */
TEST(works_as_a_copy_with_a_held_slot)
{
	struct uo_spec copy = { 0 };
	pid_t holder;

	heap = new_heap(0);
	start(3);
	holder = VICTIM("queue.send.written", 1, SIGSTOP, !put(9, UO_NOW));
	ASSERT_TRUE(reap(holder) == STOPPED && !put(0, UO_NOW) && get(UO_NOW) == -ETIMEDOUT);
	copy.init = uo_address(heap, info().ref);
	copy.init_size = size_of(info().ref);
	copy.length = uo_length(heap, info().ref);
	heap = new_heap(0);
	ASSERT_TRUE((queue = open_queue(NULL, 1)));
	copy.layout = uo_layout_of(heap, info().ref);
	ASSERT_TRUE((queue = uo_queue_of(heap, uo_alloc(heap, &copy))));
	ASSERT_TRUE(!get(UO_NOW) && !put(0, UO_NOW) && !drain() && ledger->received == 2);
}

static uint64_t scribble(uint64_t old, unsigned int *seed)
{
	uint64_t small = rand_r(seed) % 16, top = (uint64_t)rand_r(seed) << 61;
	uint64_t choices[] = {
		small,		 old + small,	      ~small,
		top | small,	 top | uo_self(heap), old ^ 1ULL << rand_r(seed) % 64,
		MAX_SIZE + small
	};

	return choices[rand_r(seed) % 7];
}

TEST_F(of, stays_inside_an_object_that_is_scribbled_on)
{
	uint64_t *words = uo_address(heap, info().ref);
	size_t size = size_of(info().ref), around = 2 * size;
	unsigned int seed = 1, refused = 0;
	char buffer[2 * MAX_SIZE] = { 0 }, *before = malloc(size + around);
	uo_ref ref = info().ref, got;

	for (int i = 0; i < 3; i++)
		ASSERT_TRUE(open_queue(NULL, 3));
	memcpy(before, words, size + around);
	for (unsigned int round = 0; round < scaled(3000); round++) {
		struct uo_queue *fresh;

		memcpy(words, before, size);
		for (int i = 0; i < 8; i++) {
			int result;

			for (int j = 0; j < 8; j++) {
				size_t at = rand_r(&seed) % (size / 8);

				words[at] = scribble(words[at], &seed);
			}
			if (rand_r(&seed) % 2)
				result = refs ? uo_queue_send_ref(queue, ref, UO_NOW) :
						uo_queue_send(queue, buffer, MAX_SIZE, UO_NOW);
			else
				result = refs ? uo_queue_receive_ref(queue, &got, UO_NOW) :
						uo_queue_receive(queue, buffer, sizeof(buffer),
								 UO_NOW);
			ASSERT_TRUE(result == -EUCLEAN || result == -ETIMEDOUT ||
				    (result >= 0 && result <= MAX_SIZE));
			refused += result == -EUCLEAN;
		}
		ASSERT_LE(info().depth, 3);
		fresh = uo_queue_of(heap, ref);
		ASSERT_TRUE(fresh || errno == EUCLEAN);
		if (fresh)
			uo_queue_send(fresh, buffer, MAX_SIZE, UO_NOW);
		uo_queue_close(fresh);
	}
	ASSERT_TRUE(refused && !memcmp(before + size, (char *)words + size, around));
}

TEST_HARNESS_MAIN
