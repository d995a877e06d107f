/* ranks: 2. A call and its large-count twin give the same, in each form. */
#include "collective_forms.h"

#define WORLD MPI_COMM_WORLD
#define CHECK_PAIR(pair, first, second) check_pair(pair, first, second, __LINE__)
static int peer;

static void check_pair(const int *pair, int first, int second, int line) {
    if ((pair[0] != first || pair[1] != second) && bad++ < 8)
        fprintf(stderr, "rank %d line %d: %d %d, not %d %d\n", rank, line, pair[0], pair[1], first, second);
}

#define TWIN(name) name
#define RUN_TWIN RUN
#define COUNT int
#define PLACE int
#include "twins.h"

#define TWIN(name) name##_c
#define RUN_TWIN RUN_C
#define COUNT MPI_Count
#define PLACE MPI_Aint
#include "twins.h"

static void datatypes(void) {
    MPI_Status status;
    MPI_Datatype padded;
    MPI_Count count, lb, extent, position = 0;
    MPI_Type_create_resized(MPI_INT, -4, 12, &padded);
    MPI_Type_commit(&padded);
    MPI_Type_get_extent_x(padded, &lb, &extent);
    CHECK(lb == -4 && extent == 12);
    MPI_Type_get_true_extent_c(padded, &lb, &extent);
    CHECK(lb == 0 && extent == 4);
    MPI_Status_set_elements_x(&status, padded, 3000000000);
    MPI_Get_elements_x(&status, padded, &count);
    CHECK(count == 3000000000);
    int word = 0;
    MPI_Unpack_external_c("external32", "\0\0\1\2", 4, &position, &word, 1, padded);
    CHECK(word == 258 && position == 4);
    MPI_Type_free(&padded);
}

int main(void) {
    MPI_Comm ring;
    int periodic = 1;
    start();
    peer = 1 - rank;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
    point_to_point();
    point_to_point_c();
    for (form = 0; form < FORMS; form++) {
        collectives(ring);
        collectives_c(ring);
    }
    datatypes();
    MPI_Comm_free(&ring);
    return finish();
}
