/* Calls all 32 functions of libpmi. With the argument "abort", it ends the job with status 7. */
#include <pmi.h>

#include "check.h"

static char space[256], key[64], value[PMI_MAX_PORT_NAME];
static int rank, size, n;

static void describe_job(void) {
    int clique[16];
    OK(PMI_Get_universe_size(&n));
    CHECK(n == 9);
    OK(PMI_Get_appnum(&n));
    CHECK(n == 0);
    OK(PMI_Get_id_length_max(&n));
    OK(PMI_Get_id(value, n));
    CHECK(!strcmp(value, space));
    OK(PMI_Get_kvs_domain_id(value, n));
    CHECK(!strcmp(value, space));
    CHECK(PMI_Get_id(value, 2) == PMI_ERR_INVALID_LENGTH);
    CHECK(PMI_Get_rank(NULL) == PMI_ERR_INVALID_ARG);
    /* Two hosts take ranks in turn. */
    OK(PMI_Get_clique_size(&n));
    OK(PMI_Get_clique_ranks(clique, n));
    CHECK(n == size / 2 && clique[0] == rank % 2 && clique[1] == rank % 2 + 2);
}

static void exchange(void) {
    char longest[2048] = "", created[256], seen[256];
    OK(PMI_KVS_Get_key_length_max(&n));
    memset(longest, 'x', n);
    CHECK(PMI_KVS_Put(space, longest, "") == PMI_ERR_INVALID_KEY_LENGTH);
    OK(PMI_KVS_Get_value_length_max(&n));
    memset(longest, 'x', n);
    CHECK(PMI_KVS_Put(space, "long", longest) == PMI_ERR_INVALID_VAL_LENGTH);
    OK(PMI_KVS_Put(space, "long", longest + 1));
    CHECK(PMI_KVS_Put("other", "key", "") == PMI_ERR_INVALID_KVS);

    OK(PMI_KVS_Get_name_length_max(&n));
    OK(PMI_KVS_Create(created, n));
    OK(PMI_KVS_Put(created, "long", "a b;\n%20\\"));
    sprintf(key, "space-%d", rank);
    OK(PMI_KVS_Put(space, key, created));
    OK(PMI_KVS_Commit(space));
    OK(PMI_Barrier());

    OK(PMI_KVS_Get(space, "long", value, sizeof value));
    CHECK(!strcmp(value, longest + 1));
    CHECK(PMI_KVS_Get(space, "absent", value, sizeof value) == PMI_FAIL);
    sprintf(key, "space-%d", (rank + 1) % size);
    OK(PMI_KVS_Get(space, key, seen, sizeof seen));
    OK(PMI_KVS_Iter_first(seen, key, sizeof key, value, sizeof value));
    CHECK(!strcmp(key, "long") && !strcmp(value, "a b;\n%20\\"));
    OK(PMI_KVS_Iter_first(space, key, sizeof key, value, sizeof value));
    for (n = 0; key[0]; n++) OK(PMI_KVS_Iter_next(space, key, sizeof key, value, sizeof value));
    CHECK(n == size + 1);
    OK(PMI_KVS_Destroy(created));
    CHECK(PMI_KVS_Get(created, "long", value, sizeof value) == PMI_ERR_INVALID_KVS);
}

static void names_and_spawn(const char *self) {
    const char *commands[] = {self, self}, *words[] = {"two words", NULL}, **args[] = {words, words};
    PMI_keyval_t wdir = {"wdir", "/"}, preput = {"from", "parent"};
    const PMI_keyval_t *infos[] = {&wdir, NULL};
    int errors[] = {-1, -1};
    OK(PMI_Publish_name("a service", "a port"));
    CHECK(PMI_Publish_name("a service", "another") == PMI_FAIL);
    OK(PMI_Lookup_name("a service", value));
    CHECK(!strcmp(value, "a port"));
    OK(PMI_Unpublish_name("a service"));
    CHECK(PMI_Lookup_name("a service", value) == PMI_FAIL);
    OK(PMI_Spawn_multiple(2, commands, args, (int[]){1, 2}, (int[]){1, 0}, infos, 1, &preput, errors));
    CHECK(errors[0] == 0 && errors[1] == 0);
}

static void options(int argc, char **argv) {
    PMI_keyval_t *list;
    int parsed = -1;
    OK(PMI_Parse_option(argc, argv, &parsed, &list, &n));
    CHECK(parsed == 0 && n == 0);
    OK(PMI_Args_to_keyval(&argc, (char *(*)[]) &argv, &list, &n));
    CHECK(argc == 1 && n == 0);
    OK(PMI_Free_keyvals(list, n));
}

int main(int argc, char **argv) {
    int spawned;
    CHECK(PMI_Get_rank(&rank) == PMI_FAIL && PMI_Barrier() == PMI_FAIL);
    CHECK(PMI_Finalize() == PMI_FAIL && PMI_Abort(1, "too early") == PMI_FAIL);
    CHECK(PMI_Initialized(&n) == PMI_SUCCESS && n == PMI_FALSE);
    OK(PMI_Init(&spawned));
    CHECK(PMI_Init(&n) == PMI_FAIL);
    CHECK(PMI_Initialized(&n) == PMI_SUCCESS && n == PMI_TRUE);
    OK(PMI_Get_rank(&rank));
    OK(PMI_Get_size(&size));
    OK(PMI_KVS_Get_my_name(space, sizeof space));
    if (spawned) {
        OK(PMI_KVS_Get(space, "from", value, sizeof value));
        CHECK(!strcmp(value, "parent") && !strcmp(argv[1], "two words"));
    } else if (argc > 1) {
        PMI_Abort(7, "as asked");
    } else {
        describe_job();
        exchange();
        options(argc, argv);
        if (rank == 1) names_and_spawn(argv[0]);
    }
    if (rank == 0) printf("%s of %d\n", spawned ? "spawned world" : "world", size);
    OK(PMI_Finalize());
    CHECK(PMI_Get_rank(&rank) == PMI_FAIL);
}
