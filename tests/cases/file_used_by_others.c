/* ranks: 2. Rank 1 plays another program, which shortens a file or holds a lease on it. Rank 0's calls succeed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { WORDS = 1 << 16, TRUNCATIONS = 200 };
static int words[WORDS], held;

static MPI_File open_alone(const char *name, int mode) {
    MPI_File file = MPI_FILE_NULL;
    CHECK(MPI_File_open(MPI_COMM_SELF, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    return file;
}

static void write_while_shortened(void) {
    MPI_Request request;
    if (rank == 1) {
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < TRUNCATIONS; i++) CHECK(usleep(1000) == 0 && truncate("shortened", 0) == 0);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_File file = open_alone("shortened", MPI_MODE_CREATE | MPI_MODE_RDWR);
    MPI_File_set_view(file, 0, MPI_INT, every_other, "native", MPI_INFO_NULL);
    for (int i = 0; i < WORDS; i++) words[i] = i;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    for (int is_over = 0; !is_over;) {
        /* The last write starts after the last truncation. */
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        CHECK(MPI_File_write_at(file, 0, words, WORDS, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    }
    memset(words, 0, sizeof words);
    MPI_File_read_at(file, 0, words, WORDS, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++) CHECK(words[i] == i);
    MPI_File_close(&file);
    MPI_Type_free(&every_other);
}

static void give_up_lease(int signal) { (void)signal, fcntl(held, F_SETLEASE, F_UNLCK); }

/* A reader breaks a write lease, and a writer breaks either kind. */
static void open_under_lease(int lease, int mode) {
    if (rank == 1) {
        signal(SIGIO, give_up_lease);
        held = open("leased", O_CREAT | O_RDONLY, 0600);
        if (fcntl(held, F_SETLEASE, lease) != 0) fputs("this file system gives no leases\n", stderr);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_File file = open_alone("leased", mode);
        MPI_File_close(&file);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) CHECK(fcntl(held, F_GETLEASE) == F_UNLCK && close(held) == 0);
}

/* Opening it must not wait for a reader, nor a write raise SIGPIPE. */
static void write_to_fifo(void) {
    CHECK(mkfifo("fifo", 0600) == 0);
    MPI_File file = open_alone("fifo", MPI_MODE_WRONLY);
    CHECK_ERROR(MPI_ERR_IO, MPI_File_write(file, words, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
}

int main(void) {
    start();
    write_while_shortened();
    open_under_lease(F_RDLCK, MPI_MODE_RDWR);
    open_under_lease(F_RDLCK, MPI_MODE_WRONLY);
    open_under_lease(F_WRLCK, MPI_MODE_RDONLY);
    if (rank == 0) write_to_fifo();
    return finish();
}
