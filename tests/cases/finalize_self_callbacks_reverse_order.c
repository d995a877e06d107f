/* ranks: 2. MPI_Finalize first deletes MPI_COMM_SELF attributes, newest first, while MPI is unfinalized and usable. */
#include "check.h"
static int calls, order[3];
static int on_delete(MPI_Comm comm, int key, void *value, void *extra) {
    int finalized = 1;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    CHECK(calls < 3 && *(int *)value == 2 - calls);
    calls++;
    return MPI_Allreduce(MPI_IN_PLACE, &bad, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}
int main(void) {
    start();
    int key[3], finalized = 0;
    for (int i = 0; i < 3; i++) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key[i], NULL);
    for (int i = 0; i < 3; i++) { /* set in an order unlike the order of key creation */
        order[i] = i;
        MPI_Comm_set_attr(MPI_COMM_SELF, key[(i + 1) % 3], &order[i]);
    }
    for (int i = 0; i < 3; i++) MPI_Comm_free_keyval(&key[i]);
    MPI_Finalize();
    MPI_Finalized(&finalized);
    CHECK(finalized && calls == 3);
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
