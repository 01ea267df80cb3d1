/* Picking kernels, and running them in the default floating-point mode. */
#include "lib/collectives/arithmetic.h"

#include <stdatomic.h>

#include "common/util.h"

/*
 * A caller may have changed the rounding, unmasked exceptions, or had subnormals flushed to zero,
 * as -ffast-math does for a whole process. <fenv.h> would need libm.
 */
#if defined(__x86_64__)
#define MODE_DEFAULT 0x1f80U
#define MODE_FLAGS   0x3fU

static uint64_t get_mode(void)
{
	return __builtin_ia32_stmxcsr();
}

static void set_mode(uint64_t mode)
{
	__builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define MODE_DEFAULT 0U
#define MODE_FLAGS   0U

static uint64_t get_mode(void)
{
	uint64_t mode;

	__asm__ volatile("mrs %0, fpcr" : "=r"(mode));
	return mode;
}

static void set_mode(uint64_t mode)
{
	__asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#define MODE_DEFAULT 0U
#define MODE_FLAGS   0U

static uint64_t get_mode(void)
{
	return MODE_DEFAULT;
}

static void set_mode(uint64_t mode UNUSED)
{
}
#endif

void combine(kernel *function, void *out, const void *a, const void *b, size_t count)
{
	uint64_t mode = get_mode();
	bool unusual = (mode & ~(uint64_t)MODE_FLAGS) != MODE_DEFAULT;

	if (unlikely(unusual))
		set_mode(MODE_DEFAULT);
	function(out, a, b, count);
	if (unlikely(unusual))
		set_mode(mode);
}

/* A switch asks for every slot, and in a virtual machine CPUID takes microseconds. */
const struct kernels *best_kernels(void)
{
	static const struct kernels *_Atomic known;
	const struct kernels *best = atomic_load_explicit(&known, memory_order_relaxed);

	if (unlikely(!best)) {
		best = avx2_kernels();
		best = best ? best : &baseline_kernels;
		atomic_store_explicit(&known, best, memory_order_relaxed);
	}
	return best;
}
