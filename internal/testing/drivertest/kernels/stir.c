#include <stdint.h>

struct params {
	int64_t n;
	int32_t share, rounds;
	const uint32_t *x;
	uint32_t *y;
};

__attribute__((visibility("default"))) void stir(const struct params *p, int64_t first, int64_t last) {
	int64_t end = last * p->share < p->n ? last * p->share : p->n;
	for (int64_t i = first * p->share; i < end; i++) {
		uint32_t v = p->x[i];
		for (int r = p->rounds; r; r--) v = (v ^ v >> 7) * 1664525u + 1013904223u;
		p->y[i] += v;
	}
}
