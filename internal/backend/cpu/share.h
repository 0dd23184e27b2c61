/* Runs a kernel's blocks on all cores. It follows guard.h.
 *
 * One launch at a time owns the helper threads. It deals its blocks evenly to all
 * threads: thread 0 is its own, and the others are helpers. So kernel after kernel
 * finds the same part of an array in the same core's cache. A thread that has run
 * its own blocks takes from the others, so nobody waits for a helper that is
 * asleep or has lost its core.
 *
 * A launch cannot end while a claimed block is unfinished. So a thread reads the
 * launch only after a claim, and a late one can never see a stale launch. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define MAX_THREADS 256
#define SPIN_NANOSECONDS 60000
#define OWN_LINE _Alignas(128)

static struct thread {
	OWN_LINE _Atomic uint64_t blocks; /* unclaimed: first << 32 | last */
	atomic_int asleep;
	pthread_mutex_t lock;
	pthread_cond_t wake;
} threads[MAX_THREADS];

static struct {
	OWN_LINE kernel_fn kernel;
	const void *params;
	atomic_int failed;
	struct fault fault;
	OWN_LINE _Atomic int64_t unfinished;
	OWN_LINE atomic_int owned;
	OWN_LINE atomic_int sleepers, stopping;
	int threads;
} launch;

static int has_blocks(int k) {
	uint64_t blocks = threads[k].blocks;
	return blocks >> 32 != (uint32_t)blocks;
}

/* ready says that thread k has no more reason to wait. */
static int ready(int k) { return k ? has_blocks(k) || launch.stopping : !launch.unfinished; }

static void rouse(int k) {
	if (!threads[k].asleep || !atomic_exchange(&threads[k].asleep, 0)) return;
	pthread_mutex_lock(&threads[k].lock);
	pthread_mutex_unlock(&threads[k].lock);
	pthread_cond_signal(&threads[k].wake);
}

static int64_t nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

static int spin(int k) {
	for (int64_t deadline = 0;;) {
		for (int i = 0; i < 128; i++) {
			if (ready(k)) return 1;
#if defined __x86_64__
			__builtin_ia32_pause();
#elif defined __aarch64__
			__asm__ volatile("isb");
#endif
		}
		int64_t now = nanoseconds();
		if (!deadline) deadline = now + SPIN_NANOSECONDS;
		if (now > deadline) return 0;
		/* An idle helper gives way on a busy machine. The owner must not: it
		 * could lose a whole time slice. */
		if (k) sched_yield();
	}
}

/* A helper that is woken too late spins again, and so catches the next launch. */
static void await(int k) {
	struct thread *self = &threads[k];
	while (!spin(k)) {
		pthread_mutex_lock(&self->lock);
		launch.sleepers++;
		self->asleep = 1;
		while (self->asleep && !ready(k)) pthread_cond_wait(&self->wake, &self->lock);
		self->asleep = 0;
		launch.sleepers--;
		pthread_mutex_unlock(&self->lock);
	}
}

/* drain runs the blocks of thread k, a quarter of what is left at a time. That
 * thread takes them from the front, and any other from the back. */
static void drain(int k, int own) {
	/* Waking is a system call, so it spreads as a tree. */
	if (launch.sleepers)
		for (int child = k ? 2 * k : 1; child <= 2 * k + 1 && child < launch.threads; child++)
			if (has_blocks(child)) rouse(child);

	int64_t done = 0;
	for (uint64_t blocks = threads[k].blocks;;) {
		uint64_t first = blocks >> 32, last = (uint32_t)blocks, n = (last - first + 3) / 4;
		if (!n) break;
		uint64_t rest = own ? blocks + (n << 32) : blocks - n;
		if (!atomic_compare_exchange_weak(&threads[k].blocks, &blocks, rest)) continue;
		if (!own) first = last - n;
		if (!launch.failed) {
			struct fault fault = run(launch.kernel, launch.params, first, first + n);
			if (fault.kind && !atomic_exchange(&launch.failed, 1)) launch.fault = fault;
		}
		done += n;
		blocks = rest;
	}
	if (done && atomic_fetch_sub(&launch.unfinished, done) == done) rouse(0);
}

static void take_part(int k) {
	drain(k, 1);
	for (int i = 1; i < launch.threads && launch.unfinished; i++) {
		if (k && has_blocks(k)) return; /* the next launch has begun */
		drain((k + i) % launch.threads, 0);
	}
}

static struct fault share(kernel_fn kernel, const void *params, uint64_t first, uint64_t last) {
	uint64_t count = last - first, used = count < (uint64_t)launch.threads ? count : (uint64_t)launch.threads;
	launch.kernel = kernel;
	launch.params = params;
	launch.fault.kind = NO_FAULT;
	atomic_store_explicit(&launch.failed, 0, memory_order_relaxed);
	atomic_store_explicit(&launch.unfinished, count, memory_order_relaxed);
	/* Downwards, so that a thread has its blocks before its parent looks. */
	for (uint64_t k = used; k--;) {
		uint64_t blocks = (first + count * k / used) << 32 | (first + count * (k + 1) / used);
		atomic_store_explicit(&threads[k].blocks, blocks, memory_order_release);
	}
	atomic_thread_fence(memory_order_seq_cst);
	take_part(0);
	await(0);
	return launch.fault;
}

/* While another launch owns the helpers, this one goes on alone a little at a time. */
static struct fault run_all(kernel_fn kernel, const void *params, int64_t blocks) {
	struct fault fault = {NO_FAULT, 0};
	for (int64_t first = 0, last; first < blocks && !fault.kind; first = last) {
		if (!launch.owned && !atomic_exchange(&launch.owned, 1)) {
			fault = share(kernel, params, first, blocks);
			atomic_store_explicit(&launch.owned, 0, memory_order_release);
			break;
		}
		last = first + 1 + (blocks - first) / (4 * launch.threads);
		fault = run(kernel, params, first, last);
	}
	return fault;
}

/* kf_launch runs a kernel. More than one block needs a kf_start first. */
EXPORT void kf_launch(kernel_fn kernel, const void *params, int64_t blocks, struct fault *fault) {
	*fault = blocks == 1 || launch.threads == 1 ? run(kernel, params, 0, blocks) : run_all(kernel, params, blocks);
	fflush(stdout);
}

/* kf_start returns the number of threads. Each but thread 0 then needs a kf_work. */
EXPORT int kf_start(int wanted) {
	static int made;
	launch.threads = wanted < MAX_THREADS ? wanted : MAX_THREADS;
	launch.stopping = 0;
	for (; made < launch.threads; made++) {
		pthread_mutex_init(&threads[made].lock, NULL);
		pthread_cond_init(&threads[made].wake, NULL);
	}
	return launch.threads;
}

/* kf_work is the life of helper k, until kf_stop. */
EXPORT void kf_work(int k) {
	for (await(k); !launch.stopping; await(k)) take_part(k);
}

EXPORT void kf_stop(void) {
	launch.stopping = 1;
	for (int k = 1; k < launch.threads; k++) rouse(k);
}
