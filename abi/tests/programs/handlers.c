/* Rank 1 gives MPI_Send a bad buffer, and its crash handler calls MPI. The first argument says what
 * the handler does. A second has a thread use MPI first, or lock a stream for ever. With `tool`, the
 * crash and the handler's call are both in MPI_T, which has a lock of its own. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *action, *setting;
static MPI_Comm reversed;
static sem_t is_set;

static void on_fault(int number) {
    char host[MPI_MAX_PROCESSOR_NAME];
    int rank, size, is_initialized, is_finalized, len;
    if (!strcmp(action, "send")) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (!strcmp(action, "tool")) MPI_T_finalize();
    MPI_Comm_rank(reversed, &rank);
    MPI_Comm_size(reversed, &size);
    MPI_Initialized(&is_initialized);
    MPI_Finalized(&is_finalized);
    MPI_Get_processor_name(host, &len);
    if (is_initialized && !is_finalized && len > 0 && MPI_Wtime() > 0)
        dprintf(2, "rank %d of %d has crashed\n", rank, size);
    if (strcmp(action, "ask_and_crash")) MPI_Abort(MPI_COMM_WORLD, 7);
    signal(number, SIG_DFL);
}

static void *prepare(void *unused) {
    if (!strcmp(setting, "threads")) MPI_Barrier(MPI_COMM_SELF);
    else flockfile(stdin);
    sem_post(&is_set);
    pause();
    return unused;
}

int main(int argc, char **argv) {
    int rank, level;
    pthread_t thread;
    action = argv[1], setting = argv[2];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    if (setting) {
        sem_init(&is_set, 0, 0);
        pthread_create(&thread, NULL, prepare, NULL);
        sem_wait(&is_set);
    }
    signal(SIGSEGV, on_fault);
    if (rank == 1 && !strcmp(action, "tool")) {
        MPI_T_pvar_session session;
        MPI_T_pvar_handle handle;
        int index, count;
        MPI_T_init_thread(MPI_THREAD_MULTIPLE, &level);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_get_index("bytes_sent_shm", MPI_T_PVAR_CLASS_AGGREGATE, &index);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
        MPI_T_pvar_readreset(session, handle, (void *)8);
    }
    if (rank == 1) MPI_Send((void *)8, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
