/* ranks: 6. Each group constructor gives the right members in the right order, and bad ranks are refused. */
#include "check.h"

static MPI_Group world;

/* Whether the group's members are the world ranks spelled by `digits`. Frees the group. */
static int is(MPI_Group *group, const char *digits) {
    int count, own, ranks[6] = {0, 1, 2, 3, 4, 5}, members[6];
    char spelled[7] = "";
    const char *mine = strchr(digits, '0' + rank);
    MPI_Group_size(*group, &count);
    MPI_Group_rank(*group, &own);
    MPI_Group_translate_ranks(*group, count, ranks, world, members);
    for (int i = 0; i < count; i++) spelled[i] = '0' + members[i];
    CHECK((*group == MPI_GROUP_EMPTY) == (count == 0));
    MPI_Group_free(group);
    return *group == MPI_GROUP_NULL && !strcmp(spelled, digits) && own == (mine ? mine - digits : MPI_UNDEFINED);
}

static int compare(MPI_Group a, MPI_Group b) {
    int result = -1;
    MPI_Group_compare(a, b, &result);
    return result;
}

static void errors(void) {
    MPI_Group g, stale;
    int n;
    return_errors();
    CHECK_ERROR(MPI_ERR_RANK, MPI_Group_incl(world, 1, (int[]){6}, &g));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Group_incl(world, 2, (int[]){1, 1}, &g));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Group_excl(world, 1, (int[]){-1}, &g));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Group_translate_ranks(world, 1, (int[]){6}, world, &n));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_incl(world, -1, &n, &g));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_incl(world, 1, NULL, &g));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_range_incl(world, 1, (int[][3]){{0, 5, 0}}, &g));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_range_incl(world, 1, (int[][3]){{0, 6, 2}}, &g));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_range_excl(world, 2, (int[][3]){{0, 4, 2}, {4, 5, 1}}, &g));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_size(world, NULL));
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Group_union(world, MPI_GROUP_NULL, &g));
    MPI_Group_incl(world, 1, (int[]){2}, &g);
    stale = g;
    MPI_Group_free(&g);
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Group_free(&g));
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Group_size(stale, &n));
}

int main(void) {
    MPI_Group g, uneven, even, reversed;
    int translated[3];
    start();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 4, (int[]){4, 1, 2, 5}, &uneven);
    MPI_Group_range_incl(world, 1, (int[][3]){{0, 5, 2}}, &even);
    MPI_Group_range_incl(world, 1, (int[][3]){{5, 0, -1}}, &reversed);

    CHECK(!MPI_Group_union(uneven, even, &g) && is(&g, "41250"));
    CHECK(!MPI_Group_union(MPI_GROUP_EMPTY, even, &g) && is(&g, "024"));
    CHECK(!MPI_Group_intersection(uneven, even, &g) && is(&g, "42"));
    CHECK(!MPI_Group_difference(reversed, uneven, &g) && is(&g, "30"));
    CHECK(!MPI_Group_difference(even, world, &g) && is(&g, ""));
    CHECK(!MPI_Group_incl(uneven, 2, (int[]){3, 0}, &g) && is(&g, "54"));
    CHECK(!MPI_Group_incl(world, 0, NULL, &g) && is(&g, ""));
    CHECK(!MPI_Group_excl(uneven, 2, (int[]){3, 1}, &g) && is(&g, "42"));
    CHECK(!MPI_Group_excl(uneven, 0, NULL, &g) && is(&g, "4125"));
    CHECK(!MPI_Group_range_incl(world, 2, (int[][3]){{5, 0, -2}, {2, 9, 8}}, &g) && is(&g, "5312"));
    CHECK(!MPI_Group_range_excl(reversed, 1, (int[][3]){{1, 4, 3}}, &g) && is(&g, "5320"));

    CHECK(compare(world, world) == MPI_IDENT);
    CHECK(compare(world, reversed) == MPI_SIMILAR);
    CHECK(compare(even, uneven) == MPI_UNEQUAL);
    MPI_Group_translate_ranks(world, 3, (int[]){5, MPI_PROC_NULL, 0}, uneven, translated);
    CHECK(translated[0] == 3 && translated[1] == MPI_PROC_NULL && translated[2] == MPI_UNDEFINED);

    CHECK(is(&uneven, "4125") && is(&even, "024") && is(&reversed, "543210"));
    errors();
    MPI_Group_free(&world);
    return finish();
}
