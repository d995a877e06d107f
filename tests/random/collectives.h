/* One random collective, in a random form. Each rank works out the right result by itself. */

/* Makes the blocking, nonblocking or persistent call, and completes it. */
#define COLLECTIVE(team, Name, name, ...) \
    do { \
        MPI_Request request; \
        int form = below(&(team)->shared, 5); \
        if (form == 0) MPI_I##name(__VA_ARGS__, (team)->comm, &request); \
        else if (form == 1) MPI_##Name##_init(__VA_ARGS__, (team)->comm, MPI_INFO_NULL, &request), MPI_Start(&request); \
        else MPI_##Name(__VA_ARGS__, (team)->comm); \
        if (form < 2) compute(&(team)->own), MPI_Wait(&request, MPI_STATUS_IGNORE); \
        if (form == 1) MPI_Request_free(&request); \
    } while (0)

static void require_words(const uint32_t *words, long count, uint64_t key, long first, const char *what) {
    for (long i = 0; i < count; i++) require(words[i] == word_of(key, first + i), what, "a wrong word", i);
}

static void broadcast(Team *team, long words, uint64_t key, int root) {
    Buffer buffer = team->rank == root ? full_buffer(&team->own, words, key) : empty_buffer(&team->own, words);
    COLLECTIVE(team, Bcast, bcast, ARGUMENTS(buffer), root);
    verify(&buffer, words, key, "bcast");
}

static void gather(Team *team, long words, uint64_t key, int root) {
    Buffer mine = full_buffer(&team->own, words, key_of(key, team->rank));
    uint32_t *all = words_of(0, words * team->size);
    int is_for_all = one_in(&team->shared, 2);
    if (is_for_all) COLLECTIVE(team, Allgather, allgather, ARGUMENTS(mine), all, words, MPI_UINT32_T);
    else COLLECTIVE(team, Gather, gather, ARGUMENTS(mine), all, words, MPI_UINT32_T, root);
    for (int r = 0; r < team->size && (is_for_all || team->rank == root); r++)
        require_words(all + r * words, words, key_of(key, r), 0, "gather");
    verify(&mine, words, key_of(key, team->rank), "gather");
    free(all);
}

static void scatter(Team *team, long words, uint64_t key, int root) {
    Buffer mine = empty_buffer(&team->own, words);
    uint32_t *all = words_of(0, words * team->size);
    for (long i = 0; i < words * team->size; i++) all[i] = word_of(key_of(key, i / words), i % words);
    COLLECTIVE(team, Scatter, scatter, all, words, MPI_UINT32_T, ARGUMENTS(mine), root);
    verify(&mine, words, key_of(key, team->rank), "scatter");
    free(all);
}

static void alltoall(Team *team, long words, uint64_t key, int is_in_place) {
    uint32_t *out = words_of(key_of(key, team->rank), words * team->size), *in = words_of(key_of(key, team->rank), words * team->size);
    COLLECTIVE(team, Alltoall, alltoall, is_in_place ? MPI_IN_PLACE : out, words, MPI_UINT32_T, in, words, MPI_UINT32_T);
    for (int r = 0; r < team->size; r++) require_words(in + r * words, words, key_of(key, r), team->rank * words, "alltoall");
    free(out), free(in);
}

/* Rank r gives rank s a number of words that depends on both, or with `is_gather` on r alone. */
static void uneven(Team *team, long words, uint64_t key, int is_gather) {
    int n = team->size, out_counts[n], out_places[n], in_counts[n], in_places[n], total = 0;
    for (int r = n - 1; r >= 0; r--) {
        out_counts[r] = key_of(key_of(key, team->rank), is_gather ? 0 : r) % (words + 1), out_places[r] = is_gather ? 0 : r;
        in_counts[r] = key_of(key_of(key, r), is_gather ? 0 : team->rank) % (words + 1), in_places[r] = total;
        total += in_counts[r];
    }
    uint32_t *out = words_of(key_of(key, team->rank), words + n), *in = words_of(0, total);
    if (is_gather) COLLECTIVE(team, Allgatherv, allgatherv, out, out_counts[0], MPI_UINT32_T, in, in_counts, in_places, MPI_UINT32_T);
    else COLLECTIVE(team, Alltoallv, alltoallv, out, out_counts, out_places, MPI_UINT32_T, in, in_counts, in_places, MPI_UINT32_T);
    for (int r = 0; r < n; r++) require_words(in + in_places[r], in_counts[r], key_of(key, r), is_gather ? 0 : team->rank, "v-form");
    free(out), free(in);
}

/* A word is the map x -> ax + b on 16 bits. Composing maps is associative, and does not commute. */
static uint32_t compose(uint32_t first, uint32_t second) {
    return (first >> 16) * (second >> 16) << 16 | ((first * (second >> 16) + second) & 0xffff);
}

static void compose_all(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((uint32_t *)to)[i] = compose(((uint32_t *)from)[i], ((uint32_t *)to)[i]);
}

static MPI_Op composition;

static uint32_t apply(MPI_Op op, uint32_t a, uint32_t b) {
    return op == MPI_SUM ? a + b : op == MPI_BXOR ? a ^ b : op == MPI_MAX ? (a > b ? a : b) : compose(a, b);
}

static void reduce(Team *team, long words, uint64_t key, int root) {
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_BXOR, MPI_MAX, composition}[below(&team->shared, 4)];
    int kind = below(&team->shared, 7), ranks = team->size;
    int is_in_place = one_in(&team->shared, 3) && (kind != 0 || team->rank == root);
    long length = kind == 1 ? words * team->size : words, first = kind == 1 ? words * team->rank : 0;
    uint32_t *out = words_of(key_of(key, team->rank), length), *in = words_of(is_in_place ? key_of(key, team->rank) : 0, length);
    void *from = is_in_place ? MPI_IN_PLACE : out;
    if (kind == 0) COLLECTIVE(team, Reduce, reduce, from, in, words, MPI_UINT32_T, op, root);
    else if (kind == 1) COLLECTIVE(team, Reduce_scatter_block, reduce_scatter_block, from, in, words, MPI_UINT32_T, op);
    else if (kind == 2) COLLECTIVE(team, Scan, scan, from, in, words, MPI_UINT32_T, op);
    else if (kind == 3) COLLECTIVE(team, Exscan, exscan, from, in, words, MPI_UINT32_T, op);
    else COLLECTIVE(team, Allreduce, allreduce, from, in, words, MPI_UINT32_T, op);
    if (kind == 0 && team->rank != root) ranks = 0;
    if (kind == 2 || kind == 3) ranks = team->rank + (kind == 2);
    for (long i = 0; i < words && ranks > 0; i++) {
        uint32_t right = word_of(key_of(key, 0), first + i);
        for (int r = 1; r < ranks; r++) right = apply(op, right, word_of(key_of(key, r), first + i));
        require(in[i] == right, "reduction", "a wrong word", i);
    }
    require_words(out, length, key_of(key, team->rank), 0, "reduction's operand");
    free(out), free(in);
}

static void collective(Team *team) {
    long words = some_words(&team->shared, largest_bits - 1);
    uint64_t key = draw(&team->shared);
    int root = below(&team->shared, team->size), variant = one_in(&team->shared, 2);
    switch (below(&team->shared, 8)) {
    case 0: broadcast(team, words, key, root); break;
    case 1: gather(team, words, key, root); break;
    case 2: scatter(team, words, key, root); break;
    case 3: alltoall(team, words, key, variant); break;
    case 4: uneven(team, words, key, variant); break;
    default: reduce(team, words, key, root);
    }
}
