/* Valid programs on two ranks, in which everything stands still until a file named `go` appears.
 * The first argument picks one. Rank 0 prints `ready` just before the stillness, and `ok` at the end. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, word;
static sem_t own_semaphore, *semaphore = &own_semaphore;
static MPI_Request request;

static void ready(void) {
    if (rank == 0) puts("ready"), fflush(stdout);
}

static int may_go(void) { return access("go", F_OK) == 0; }

static void pause_until_go(void) {
    while (!may_go()) usleep(50000);
}

static void tell(int to) { MPI_Send(&rank, 1, MPI_INT, to, 0, WORLD); }
static void hear(int from) { MPI_Recv(&word, 1, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE); }

/* Rank 0 does `first`, and then speaks. */
static void after(void (*first)(void)) {
    ready();
    if (rank == 0) first(), tell(1);
    else hear(0);
}

static void spin(void) {
    while (!may_go()) {}
}

static void read_line(void) { getchar(); }

static void poll_mpi(void) {
    for (; !may_go(); usleep(1000)) MPI_Iprobe(1, 0, WORLD, &word, MPI_STATUS_IGNORE);
}

static void sleeping(void) { after(pause_until_go); }
static void computing(void) { after(spin); }
static void reading(void) { after(read_line); }
static void polling(void) { after(poll_mpi); }

/* Runs `body` in another process, once there is a go. */
static void from_outside(void (*body)(pid_t), pid_t pid) {
    if (fork() == 0) pause_until_go(), body(pid), _exit(0);
}

static void resume(pid_t pid) { kill(pid, SIGCONT); }

static int is_asleep(int pid) {
    char path[32], state = 0;
    sprintf(path, "/proc/%d/stat", pid);
    FILE *stat = fopen(path, "r");
    if (!stat || fscanf(stat, "%*d %*s %c", &state) != 1) abort();
    fclose(stat);
    return state == 'S';
}

/* Rank 1 is stopped while asleep in MPI, and its message comes only then. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 1) return hear(0), tell(0);
    do usleep(500000);
    while (!is_asleep(pid));
    kill(pid, SIGSTOP);
    from_outside(resume, pid);
    ready();
    tell(1), hear(1);
}

/* Both ranks wait, and a thread of rank 0 sets them going. */
static void with_thread(void *(*body)(void *)) {
    pthread_t thread;
    ready();
    if (rank == 1) return hear(0), tell(0);
    pthread_create(&thread, NULL, body, NULL);
    hear(1);
    pthread_join(thread, NULL);
}

static void *tell_later(void *unused) { return pause_until_go(), tell(1), unused; }
static void *tell_after_work(void *unused) { return spin(), tell(1), unused; }

static void *tell_when_posted(void *unused) {
    while (sem_wait(semaphore)) {}
    return tell(1), unused;
}

static void multiple_sleeping(void) { with_thread(tell_later); }
static void multiple_computing(void) { with_thread(tell_after_work); }
/* Not valid, but common, and it works. */
static void single_sleeping(void) { with_thread(tell_later); }

static void post(int unused) { (void)unused, sem_post(semaphore); }
static int chosen_signal;
static void interrupt(pid_t pid) { kill(pid, chosen_signal); }

static void expect(int number, void (*handler)(int)) {
    if (rank == 0) signal(chosen_signal = number, handler), from_outside(interrupt, getpid());
}

static void multiple_interrupted(void) {
    sem_init(semaphore, 0, 0);
    expect(SIGINT, post);
    with_thread(tell_when_posted);
}

static void multiple_shared_semaphore(void) {
    semaphore = mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(semaphore, 1, 0);
    if (rank == 0) from_outside(post, 0);
    with_thread(tell_when_posted);
}

static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int is_done) { return (void)state, (void)is_done, MPI_SUCCESS; }

static void *complete_later(void *unused) {
    return pause_until_go(), MPI_Grequest_complete(request), unused;
}

static void wait_for_generalized(void) {
    pthread_t thread;
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    MPI_Request copy = request;
    pthread_create(&thread, NULL, complete_later, NULL);
    MPI_Wait(&copy, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

/* At the funneled level, so that only the request is a doubt. */
static void generalized(void) { after(wait_for_generalized); }

/* The two halves of a meeting between jobs. `server` waits for a `client`, which then takes its time. */
static void server(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (rank == 0) {
        MPI_Info hints;
        MPI_Info_create(&hints);
        MPI_Info_set(hints, "ip_address", "127.0.0.1");
        MPI_Open_port(hints, port);
        if (symlink(port, "port")) abort();
    }
    ready();
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
    if (rank == 0) MPI_Close_port(port);
    MPI_Bcast(&word, 1, MPI_INT, 0, other);
    MPI_Comm_disconnect(&other);
}

static void client(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (readlink("port", port, sizeof port - 1) < 0) abort();
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other);
    pause_until_go();
    MPI_Bcast(&word, 1, MPI_INT, rank ? MPI_PROC_NULL : MPI_ROOT, other);
    MPI_Comm_disconnect(&other);
}

/* Rank 0 sends some kilobytes after the go, and then both wait. */
static void in_flight(void) {
    static char bytes[8000];
    ready();
    if (rank == 1) return (void)MPI_Recv(bytes, 8000, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), tell(0);
    pause_until_go();
    MPI_Send(bytes, 8000, MPI_BYTE, 1, 0, WORLD);
    hear(1);
}

static void tell_from_handler(int unused) { (void)unused, tell(1); }

/* Both ranks wait, and a handler of rank 0 sets them going. */
static void with_handler(int number) {
    expect(number, tell_from_handler);
    ready();
    hear(1 - rank);
    if (rank == 1) tell(0);
}

static void handler_sends(void) { with_handler(SIGUSR1); }
static void handler_of_quit_sends(void) { with_handler(SIGQUIT); }

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(sleeping), CASE(computing), CASE(reading), CASE(polling), CASE(stopped),
    CASE(multiple_sleeping), CASE(multiple_computing), CASE(single_sleeping),
    CASE(multiple_interrupted), CASE(multiple_shared_semaphore), CASE(generalized),
    CASE(server), CASE(client), CASE(in_flight), CASE(handler_sends), CASE(handler_of_quit_sends),
};

int main(int argc, char **argv) {
    int level = strstr(argv[1], "multiple") ? MPI_THREAD_MULTIPLE
                : strstr(argv[1], "single") ? MPI_THREAD_SINGLE
                                            : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name)) cases[i].run();
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
