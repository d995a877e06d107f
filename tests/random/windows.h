/* The life of one window. Each rank's part has a ticket counter, sums that all ranks add to, and a slot for each origin. */

typedef struct {
    MPI_Win win;
    int is_fenced;
    long slot; /* its length in words; the sums are as long */
} Window;

static long slot_of(const Window *window, int origin) { return 1 + (1 + origin) * window->slot; }

static void open_epoch(const Window *window) {
    if (window->is_fenced) MPI_Win_fence(0, window->win);
    else MPI_Win_lock_all(0, window->win);
}

static void close_epoch(Team *team, const Window *window) {
    if (window->is_fenced) MPI_Win_fence(0, window->win);
    else MPI_Win_unlock_all(window->win), MPI_Barrier(team->comm);
}

/* Every rank writes its slot on one target, adds to the sums of all, and takes a ticket from rank 0. */
static uint32_t write_epoch(Team *team, const Window *window, uint64_t key, int shift, long words) {
    Buffer data = full_buffer(&team->own, words, key_of(key, team->rank));
    uint32_t one = 1, ticket;
    open_epoch(window);
    MPI_Put(ARGUMENTS(data), (team->rank + shift) % team->size, slot_of(window, team->rank), words, MPI_UINT32_T, window->win);
    for (int r = 0; r < team->size; r++) MPI_Accumulate(ARGUMENTS(data), r, 1, words, MPI_UINT32_T, MPI_SUM, window->win);
    MPI_Fetch_and_op(&one, &ticket, MPI_UINT32_T, 0, 0, MPI_SUM, window->win);
    close_epoch(team, window);
    verify(&data, words, key_of(key, team->rank), "put");
    return ticket;
}

static void read_epoch(Team *team, const Window *window, uint64_t key, int shift, long words, const uint32_t *sums) {
    int origin = below(&team->own, team->size);
    Buffer data = empty_buffer(&team->own, words);
    uint32_t *seen = words_of(0, window->slot);
    open_epoch(window);
    MPI_Get(ARGUMENTS(data), (origin + shift) % team->size, slot_of(window, origin), words, MPI_UINT32_T, window->win);
    MPI_Get(seen, window->slot, MPI_UINT32_T, origin, 1, window->slot, MPI_UINT32_T, window->win);
    close_epoch(team, window);
    verify(&data, words, key_of(key, origin), "get");
    for (long i = 0; i < window->slot; i++) require(seen[i] == sums[i], "accumulate", "a wrong word", i);
    free(seen);
}

static void use_window(Team *team) {
    Window window = {.is_fenced = one_in(&team->shared, 2), .slot = 1 + some_words(&team->shared, largest_bits - 2)};
    long bytes = 4 * slot_of(&window, team->size);
    uint32_t *own_memory = one_in(&team->shared, 2) ? malloc(bytes) : NULL, *memory = own_memory, *sums = calloc(window.slot, 4);
    if (own_memory) MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, team->comm, &window.win);
    else MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, team->comm, &memory, &window.win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, team->rank, 0, window.win);
    memset(memory, 0, bytes);
    MPI_Win_unlock(team->rank, window.win);
    MPI_Barrier(team->comm);
    for (int epoch = 0, epochs = 1 + below(&team->shared, 4); epoch < epochs; epoch++) {
        uint64_t key = draw(&team->shared);
        int shift = below(&team->shared, team->size);
        long words = below(&team->shared, window.slot + 1);
        uint32_t tickets[team->size], ticket = write_epoch(team, &window, key, shift, words);
        MPI_Allgather(&ticket, 1, MPI_UINT32_T, tickets, 1, MPI_UINT32_T, team->comm);
        require(ticket / team->size == (uint32_t)epoch, "fetch and add", "a ticket of another epoch", ticket);
        for (int r = 0; r < team->size; r++) {
            require(r == team->rank || tickets[r] != ticket, "fetch and add", "a ticket given twice", ticket);
            for (long i = 0; i < words; i++) sums[i] += word_of(key_of(key, r), i);
        }
        read_epoch(team, &window, key, shift, words, sums);
    }
    MPI_Win_free(&window.win);
    free(own_memory), free(sums);
}
