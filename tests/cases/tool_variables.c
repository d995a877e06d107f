/* ranks: 2. MPI_T lists its variables, sets a setting before MPI starts, and counts what is really there. */
#include "check.h"

typedef unsigned long long number;
static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name, MPI_Datatype type, int scope, MPI_T_enum *words) {
    int index = -1, count = 0, found_scope = 0;
    MPI_Datatype found_type;
    MPI_T_cvar_handle handle;
    CHECK(MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, &found_type, words, NULL, NULL, NULL, &found_scope);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    CHECK(found_type == type && found_scope == scope && count == (type == MPI_CHAR ? 4096 : 1));
    return handle;
}

static MPI_T_pvar_handle meter(const char *name, int class) {
    int index = -1, count = 0, found_class = 0, readonly = -1;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    MPI_T_pvar_get_info(index, NULL, NULL, NULL, &found_class, NULL, NULL, NULL, NULL, NULL, &readonly, NULL, NULL);
    CHECK(found_class == class && readonly == (class == MPI_T_PVAR_CLASS_LEVEL));
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS && count == 1);
    return handle;
}

static number value(MPI_T_pvar_handle handle) {
    number found = -1;
    CHECK(MPI_T_pvar_read(session, handle, &found) == MPI_SUCCESS);
    return found;
}

static void every_entry_is_in_one_category(void) {
    int categories, totals[4], listed[4] = {0, 0, 0, 1}, stamp = -1, indices[256], index;
    MPI_T_cvar_get_num(&totals[0]);
    MPI_T_pvar_get_num(&totals[1]);
    MPI_T_event_get_num(&totals[2]);
    MPI_T_category_get_num(&categories);
    totals[3] = categories;
    for (int category = 0; category < categories; category++) {
        char name[64];
        int length = sizeof name, counts[4];
        MPI_T_category_get_info(category, name, &length, NULL, NULL, &counts[0], &counts[1], &counts[3]);
        MPI_T_category_get_num_events(category, &counts[2]);
        MPI_T_category_get_index(name, &index);
        CHECK(index == category && length == (int)strlen(name) + 1);
        int (*lists[4])(int, int, int *) = {MPI_T_category_get_cvars, MPI_T_category_get_pvars,
                                            MPI_T_category_get_events, MPI_T_category_get_categories};
        for (int kind = 0; kind < 4; kind++) {
            memset(indices, 0xff, sizeof indices);
            CHECK(lists[kind](category, 256, indices) == MPI_SUCCESS && indices[counts[kind]] == -1);
            for (int i = 0; i < counts[kind]; i++) CHECK(indices[i] >= 0 && indices[i] < totals[kind]);
            listed[kind] += counts[kind];
        }
    }
    CHECK(memcmp(listed, totals, sizeof totals) == 0);
    CHECK(MPI_T_category_changed(&stamp) == MPI_SUCCESS && stamp == 0);
    CHECK(MPI_T_category_get_num_events(categories, &index) == MPI_T_ERR_INVALID_INDEX);

    char brief[4] = "xxx";
    int length = 0;
    MPI_T_category_get_info(0, brief, &length, NULL, NULL, NULL, NULL, NULL);
    CHECK(length == sizeof "oxmpi" && strcmp(brief, "xxx") == 0);
    length = 3;
    MPI_T_category_get_info(0, brief, &length, NULL, NULL, NULL, NULL, NULL);
    CHECK(length == 3 && strcmp(brief, "ox") == 0);
}

static void queues_are_counted(void) {
    MPI_T_pvar_handle posted = meter("posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle early = meter("unexpected_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle bytes = meter("unexpected_recvq_buffer_size", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unmatched = meter("sendq_unmatched_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request requests[4];
    int out[3] = {1, 2, 3}, in[5], turn = 0;
    /* The other rank sends nothing meanwhile. */
    if (rank == 1) MPI_Recv(&turn, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) {
        number before[2] = {value(early), value(bytes)};
        for (int i = 0; i < 2; i++) MPI_Irecv(&in[i], 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[i]);
        MPI_Issend(out, 3, MPI_INT, 0, 2, MPI_COMM_SELF, &requests[2]);
        MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK(value(posted) == 2 && value(unmatched) == 1);
        CHECK(value(early) == before[0] + 1 && value(bytes) == before[1] + sizeof out);
        MPI_Irecv(&in[2], 3, MPI_INT, 0, 2, MPI_COMM_SELF, &requests[3]);
        for (int i = 0; i < 2; i++) MPI_Send(out, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(value(posted) == 0 && value(unmatched) == 0 && value(early) == before[0]);
        MPI_Send(&turn, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    number any = 0;
    CHECK(MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_write(session, posted, &any) == MPI_T_ERR_PVAR_NO_WRITE);
    CHECK(MPI_T_pvar_readreset(session, posted, &any) == MPI_T_ERR_PVAR_NO_WRITE);
    CHECK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
    MPI_T_pvar_handle stale = posted;
    CHECK(MPI_T_pvar_handle_free(session, &posted) == MPI_SUCCESS && posted == MPI_T_PVAR_HANDLE_NULL);
    CHECK(MPI_T_pvar_read(session, stale, &any) == MPI_T_ERR_INVALID_HANDLE);
}

static MPI_T_pvar_handle sent[32];
static int transports;
enum { BYTES = 1 << 20 };

/* Which transport it is depends on where the ranks are. */
static int has_sent(int messages) {
    number bytes = 0;
    for (int i = 0; i < transports; i++) bytes += value(sent[i]);
    return bytes / BYTES == (number)messages && bytes % BYTES < 4096;
}

static void swap(void) {
    static char data[BYTES];
    MPI_Sendrecv_replace(data, BYTES, MPI_CHAR, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void bytes_are_counted(void) {
    number taken, all_taken = 0, start_at = 5 * BYTES;
    int category, indices[32], count;
    MPI_T_category_get_index("transports", &category);
    MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &transports, NULL);
    MPI_T_category_get_pvars(category, 32, indices);
    for (int i = 0; i < transports; i++) MPI_T_pvar_handle_alloc(session, indices[i], NULL, &sent[i], &count);
    MPI_T_pvar_handle shared = meter("bytes_sent_shm", MPI_T_PVAR_CLASS_AGGREGATE);
    swap();
    CHECK(has_sent(0) && value(shared) == 0);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    swap();
    CHECK(has_sent(1));
    for (int i = 0; i < transports; i++) MPI_T_pvar_stop(session, sent[i]);
    swap();
    CHECK(has_sent(1));
    for (int i = 0; i < transports; i++) MPI_T_pvar_start(session, sent[i]);
    for (int i = 0; i < transports; i++) {
        MPI_T_pvar_readreset(session, sent[i], &taken);
        all_taken += taken;
    }
    CHECK(all_taken >= BYTES && has_sent(0));
    MPI_T_pvar_write(session, sent[0], &start_at);
    swap();
    CHECK(has_sent(6));
    MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES);
    swap();
}

int main(void) {
    int provided, count, word = -1, position = -1, length;
    char text[4096];
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    CHECK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS && provided == MPI_THREAD_MULTIPLE);
    CHECK(MPI_T_cvar_get_index("OXMPI_NOTHING", &count) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);
    every_entry_is_in_one_category();

    MPI_T_enum words;
    number width = 0;
    setenv("OXMPI_LAUNCH_WIDTH", "7", 1);
    MPI_T_cvar_handle fixed = control("OXMPI_LAUNCH_WIDTH", MPI_UNSIGNED_LONG_LONG, MPI_T_SCOPE_READONLY, &words);
    CHECK(MPI_T_cvar_read(fixed, &width) == MPI_SUCCESS && width == 7 && words == MPI_T_ENUM_NULL);
    CHECK(MPI_T_cvar_write(fixed, &width) == MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_handle path = control("OXMPI_PMIX_LIBRARY", MPI_CHAR, MPI_T_SCOPE_ALL_EQ, NULL);
    MPI_T_cvar_write(path, "libother.so");
    CHECK(MPI_T_cvar_read(path, text) == MPI_SUCCESS && strcmp(text, "libother.so") == 0);

    /* MPI_Init would refuse this value, if the tool's did not replace it. */
    setenv("OXMPI_PMI", "nonsense", 1);
    MPI_T_cvar_handle protocol = control("OXMPI_PMI", MPI_INT, MPI_T_SCOPE_ALL_EQ, &words);
    MPI_T_enum_get_info(words, &count, NULL, NULL);
    CHECK(MPI_T_cvar_write(protocol, &count) == MPI_T_ERR_INVALID);
    for (int item = 0; item < count; item++) {
        length = sizeof text;
        MPI_T_enum_get_item(words, item, &position, text, &length);
        if (strcmp(text, "pmi1") == 0) word = position;
    }
    CHECK(MPI_T_cvar_write(protocol, &word) == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    start();
    CHECK(size == 2 && MPI_T_cvar_read(protocol, &position) == MPI_SUCCESS && position == word);
    CHECK(MPI_T_cvar_write(protocol, &word) == MPI_T_ERR_CVAR_SET_NOT_NOW);
    CHECK(MPI_T_cvar_handle_free(&protocol) == MPI_SUCCESS && protocol == MPI_T_CVAR_HANDLE_NULL);
    CHECK(MPI_T_cvar_read(protocol, &position) == MPI_T_ERR_INVALID_HANDLE);

    queues_are_counted();
    bytes_are_counted();
    MPI_Finalize();
    CHECK(has_sent(1));
    MPI_T_pvar_session stale = session;
    CHECK(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(MPI_T_pvar_start(stale, MPI_T_PVAR_ALL_HANDLES) == MPI_T_ERR_INVALID_SESSION);
    CHECK(MPI_T_finalize() == MPI_SUCCESS && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    CHECK_ERROR(MPI_T_ERR_NOT_INITIALIZED, MPI_T_finalize());
    CHECK(MPI_Error_string(MPI_T_ERR_NOT_INITIALIZED, text, &length) == MPI_SUCCESS && strstr(text, "not initialized"));
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
