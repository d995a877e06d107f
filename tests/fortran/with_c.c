/* The other half of with_c.f90. */
#include <mpi.h>

static MPI_Aint deleted;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    deleted = *(MPI_Aint *)value;
    return MPI_SUCCESS;
}

long deleted_in_c(void) { return deleted; }

int make_key(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &key, 0);
    return key;
}

long store_pointer(MPI_Fint comm, int key) {
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, &deleted);
    return (long)&deleted;
}

/* The key 0 stands for MPI_TAG_UB. */
long read_through(MPI_Fint comm, int key, int is_narrow) {
    void *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key ? key : MPI_TAG_UB, &value, &found);
    return !found ? 0 : is_narrow ? *(int *)value : *(MPI_Aint *)value;
}

int are_ignored(MPI_Fint *status, MPI_Fint *statuses) {
    return status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE;
}
