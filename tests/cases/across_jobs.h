/* Checks of communicators whose members may belong to several jobs. */
#include "check.h"

/* Collectives, short and long, and a ring of messages. */
static inline void check_intra(MPI_Comm comm) {
    enum { LONG = 100000 };
    int me, n, sum, got, all[16], *data = malloc(LONG * sizeof *data);
    MPI_Status status;
    MPI_Request request;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &n);
    MPI_Iallreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Allgather(&me, 1, MPI_INT, all, 1, MPI_INT, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == n * (n - 1) / 2);
    for (int i = 0; i < n; i++) CHECK(all[i] == i);
    for (int i = 0; i < LONG; i++) data[i] = me + i;
    MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < LONG; i++) CHECK(data[i] == sum + n * i);
    MPI_Sendrecv(&me, 1, MPI_INT, (me + 1) % n, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    CHECK(got == (me + n - 1) % n && status.MPI_SOURCE == got);
    free(data);
}

static inline void check_inter(MPI_Comm comm) {
    int me, n, all[16];
    MPI_Comm_rank(comm, &me);
    MPI_Comm_remote_size(comm, &n);
    MPI_Allgather(&me, 1, MPI_INT, all, 1, MPI_INT, comm);
    for (int i = 0; i < n; i++) CHECK(all[i] == i);
}

static inline void check_and_free(MPI_Comm *comm) {
    int is_inter;
    if (*comm == MPI_COMM_NULL) return;
    MPI_Comm_test_inter(*comm, &is_inter);
    is_inter ? check_inter(*comm) : check_intra(*comm);
    MPI_Comm_free(comm);
}

/* Every constructor, on an intercommunicator and on its merger. */
static inline void check_constructors(MPI_Comm inter) {
    MPI_Comm both, made, half, copies[2];
    MPI_Group everyone, some, rest, own;
    MPI_Request request;
    int me, n, mine, got[2], periodic = 1;
    /* Neither side asks to be high, so they must agree on an order. */
    MPI_Intercomm_merge(inter, 0, &both);
    MPI_Comm_rank(both, &me);
    MPI_Comm_size(both, &n);
    for (int i = 0; i < 2; i++) {
        MPI_Comm from = i ? both : inter;
        MPI_Comm_dup(from, &made), check_and_free(&made);
        MPI_Comm_idup(from, &made, &request), MPI_Wait(&request, MPI_STATUS_IGNORE), check_and_free(&made);
        MPI_Comm_split(from, me % 2, -me, &made), check_and_free(&made);
        MPI_Comm_group(from, &own), MPI_Comm_create(from, own, &made), check_and_free(&made);
        MPI_Group_free(&own);
    }
    MPI_Cart_create(both, 1, &n, &periodic, 0, &made), check_and_free(&made);
    MPI_Comm_split_type(both, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made), check_and_free(&made);

    int evens[][3] = {{0, n - 1, 2}};
    MPI_Comm_group(both, &everyone);
    MPI_Group_range_incl(everyone, 1, evens, me % 2 ? &rest : &some);
    MPI_Group_range_excl(everyone, 1, evens, me % 2 ? &some : &rest);
    MPI_Comm_create_group(both, some, 5, &half);
    MPI_Intercomm_create(half, 0, both, 1 - me % 2, 6, &made), check_and_free(&made);
    check_and_free(&half);
    MPI_Comm_create_from_group(some, "half", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made), check_and_free(&made);
    MPI_Intercomm_create_from_groups(some, 0, rest, 0, "halves", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    check_and_free(&made);
    MPI_Group_free(&everyone), MPI_Group_free(&some), MPI_Group_free(&rest);

    /* Communicators made by the first ranks of two jobs keep their messages apart. */
    MPI_Comm_dup(both, &copies[0]);
    MPI_Comm_split(both, 0, -me, &made);
    MPI_Comm_dup(made, &copies[1]);
    MPI_Comm_free(&made);
    for (mine = 0; mine < 2; mine++) MPI_Send(&mine, 1, MPI_INT, mine ? n - 1 - me : me, 0, copies[mine]);
    for (int i = 2; i--;) MPI_Recv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, copies[i], MPI_STATUS_IGNORE);
    CHECK(got[0] == 0 && got[1] == 1);
    MPI_Comm_free(&copies[0]), MPI_Comm_free(&copies[1]);
    MPI_Allreduce(MPI_IN_PLACE, &bad, 1, MPI_INT, MPI_MAX, both);
    MPI_Comm_disconnect(&both);
}
