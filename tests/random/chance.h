/* Seeded choices and contents. Ranks that start from one seed make the same choices. */
#include <stdint.h>

typedef struct { uint64_t state; } Chance;

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 31) * 0x9fb21c651e98df25u;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}

static uint64_t key_of(uint64_t parent, long child) { return mix(parent + 0x9e3779b97f4a7c15u * (child + 1)); }
static uint64_t draw(Chance *chance) { return key_of(chance->state++, 0); }
static long below(Chance *chance, long limit) { return draw(chance) % limit; }
static int one_in(Chance *chance, int n) { return below(chance, n) == 0; }

/* Now and then stays outside MPI, for up to 8 ms, so that pending operations advance on the progress thread. */
static void compute(Chance *chance) {
    if (one_in(chance, 12)) usleep(below(chance, 1L << below(chance, 14)));
}

/* A number of words under 2^bits. Most are small, and many lie beside a power of two. */
static long some_words(Chance *chance, int bits) {
    long scale = 1L << below(chance, one_in(chance, 6) ? bits + 1 : 1 + bits * 2 / 3);
    long beside = scale / 2 + below(chance, 25) - 12;
    return one_in(chance, 3) && beside >= 0 && beside < scale ? beside : below(chance, scale);
}

/* Word `index` of the data that `key` names. */
static uint32_t word_of(uint64_t key, long index) { return (uint32_t)(key >> 32) + (uint32_t)index * ((uint32_t)key | 1); }

static uint32_t *words_of(uint64_t key, long count) {
    uint32_t *words = malloc(4 * count + 1);
    for (long i = 0; i < count; i++) words[i] = word_of(key, i);
    return words;
}
