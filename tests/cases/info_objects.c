/* ranks: 2. Info objects keep their pairs in order, cut values to fit, and work before MPI starts and after it ends. */
#include "check.h"

static int holds(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return expected ? found && !strcmp(value, expected) && length == (int)strlen(expected) + 1 : !found;
}

static int nth_is(MPI_Info info, int n, const char *expected) {
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_get_nthkey(info, n, key);
    return !strcmp(key, expected);
}

static int key_count(MPI_Info info) {
    int count = -1;
    MPI_Info_get_nkeys(info, &count);
    return count;
}

static void order_and_copies(void) {
    MPI_Info info, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "zebra", "1");
    MPI_Info_set(info, "ant", "");
    MPI_Info_set(info, "Ant", " caf\xe9 ");
    MPI_Info_set(info, "zebra", "2");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "ant");
    CHECK(key_count(info) == 2 && nth_is(info, 0, "zebra") && nth_is(info, 1, "Ant") && holds(info, "ant", NULL));
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    CHECK(key_count(copy) == 3 && nth_is(copy, 1, "ant"));
    CHECK(holds(copy, "zebra", "2") && holds(copy, "ant", "") && holds(copy, "Ant", " caf\xe9 "));
    MPI_Info_free(&copy);
}

static void short_buffers(void) {
    MPI_Info info;
    char value[8] = "#######";
    int length = 0, found = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    MPI_Info_get_string(info, "key", &length, NULL, &found);
    CHECK(found && length == 7);
    MPI_Info_get_string(info, "other", &length, value, &found);
    CHECK(!found && length == 7 && value[0] == '#');
    length = 3; /* with the terminator */
    MPI_Info_get_string(info, "key", &length, value, &found);
    CHECK(found && length == 7 && !memcmp(value, "ab\0#", 4));
    MPI_Info_get(info, "key", 3, value, &found); /* without it */
    CHECK(found && !memcmp(value, "abc\0#", 5));
    MPI_Info_get_valuelen(info, "key", &length, &found);
    CHECK(found && length == 6);
    MPI_Info_get_valuelen(info, "other", &length, &found);
    CHECK(!found && length == 6);
    MPI_Info_free(&info);
}

static void many_keys(void) {
    enum { KEYS = 100000 };
    MPI_Info info;
    char key[16];
    MPI_Info_create(&info);
    for (int i = 0; i < KEYS; i++) {
        sprintf(key, "%d", KEYS - i);
        MPI_Info_set(info, key, key);
    }
    for (int i = 0; i < KEYS; i++) {
        sprintf(key, "%d", KEYS - i);
        CHECK(nth_is(info, 0, key) && holds(info, key, key));
        MPI_Info_delete(info, key);
    }
    CHECK(key_count(info) == 0);
    MPI_Info_free(&info);
}

static void environment(const char *program) {
    MPI_Info info;
    char *words[] = {"solver", "-v", "input"};
    CHECK(holds(MPI_INFO_ENV, "command", program) && holds(MPI_INFO_ENV, "argv", NULL));
    MPI_Info_create_env(3, words, &info);
    CHECK(holds(info, "command", "solver") && holds(info, "argv", "-v input"));
    MPI_Info_free(&info);
    MPI_Info_create_env(0, NULL, &info);
    CHECK(holds(info, "command", program) && key_count(info) == key_count(MPI_INFO_ENV));
    MPI_Info_free(&info);
}

static void errors(void) {
    static char text[2 * MPI_MAX_INFO_VAL];
    MPI_Info info, stale, env = MPI_INFO_ENV;
    int found, length = -1;
    memset(text, 'x', sizeof text - 1);
    return_errors();
    MPI_Info_create(&info);
    CHECK_ERROR(MPI_ERR_INFO_KEY, MPI_Info_set(info, "", "v"));
    CHECK_ERROR(MPI_ERR_INFO_KEY, MPI_Info_set(info, NULL, "v"));
    CHECK_ERROR(MPI_ERR_INFO_KEY, MPI_Info_set(info, text, "v"));
    CHECK_ERROR(MPI_ERR_INFO_KEY, MPI_Info_get_valuelen(info, text, &length, &found));
    CHECK_ERROR(MPI_ERR_INFO_VALUE, MPI_Info_set(info, "k", text));
    CHECK_ERROR(MPI_ERR_INFO_NOKEY, MPI_Info_delete(info, "k"));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Info_get_nthkey(info, 0, text));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Info_get(info, "k", -1, text, &found));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Info_get_string(info, "k", &length, text, &found));
    CHECK_ERROR(MPI_ERR_INFO, MPI_Info_set(MPI_INFO_NULL, "k", "v"));
    CHECK_ERROR(MPI_ERR_INFO, MPI_Info_set(env, "k", "v"));
    CHECK_ERROR(MPI_ERR_INFO, MPI_Info_free(&env));
    stale = info;
    MPI_Info_free(&info);
    CHECK_ERROR(MPI_ERR_INFO, MPI_Info_get_nkeys(stale, &length));
}

int main(int argc, char **argv) {
    MPI_Info kept;
    MPI_Info_create(&kept);
    MPI_Info_set(kept, "made", "early");
    order_and_copies();
    start();
    short_buffers();
    many_keys();
    environment(argv[0]);
    errors();
    MPI_Finalize();
    order_and_copies();
    CHECK(holds(kept, "made", "early"));
    MPI_Info_free(&kept);
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
