/* `meet server NAME` and `meet client NAME [HOW]` are two jobs that find each other by NAME. The client
 * calls MPI_Abort if HOW is `abort-at-once`, or `abort-before` or `abort-after` disconnecting. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../../tests/cases/across_jobs.h"

static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(2000);
}

static MPI_Comm by_port(int is_server, const char *name) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm link;
    if (rank == 0 && is_server) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name(name, MPI_INFO_NULL, port);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (rank == 0 && !is_server && MPI_Lookup_name(name, MPI_INFO_NULL, port)) usleep(2000);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    (is_server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link);
    return link;
}

/* The socket is as the program left it, so a byte sent afterwards is the first to arrive. */
static void by_socket(int is_server, const char *file, MPI_Comm ready) {
    struct sockaddr_un address = {AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    char byte = 0;
    MPI_Comm link;
    snprintf(address.sun_path, sizeof address.sun_path, "%s.socket", file);
    if (rank == 0 && is_server) CHECK(!bind(fd, (struct sockaddr *)&address, sizeof address) && !listen(fd, 1));
    MPI_Barrier(ready);
    if (rank > 0) return;
    if (is_server) fd = accept(fd, NULL, NULL);
    else CHECK(!connect(fd, (struct sockaddr *)&address, sizeof address));
    MPI_Comm_join(fd, &link);
    CHECK(write(fd, "x", 1) == 1 && read(fd, &byte, 1) == 1 && byte == 'x');
    check_constructors(link);
    MPI_Comm_disconnect(&link);
}

int main(int argc, char **argv) {
    int is_server = !strcmp(argv[1], "server"), flag;
    const char *how = argc > 3 ? argv[3] : "";
    start();
    MPI_Comm link = by_port(is_server, argv[2]);
    if (!strcmp(how, "abort-at-once")) MPI_Abort(MPI_COMM_WORLD, 3);
    /* The server must notice a failure even if it has sent nothing. */
    if (rank == 0 && is_server) MPI_Recv(&flag, 1, MPI_INT, 0, 0, link, MPI_STATUS_IGNORE);
    else if (rank == 0) MPI_Send(&rank, 1, MPI_INT, 0, 0, link);
    by_socket(is_server, argv[2], link);
    check_constructors(link);
    if (!strcmp(how, "abort-before")) MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Comm_disconnect(&link);
    if (!strcmp(how, "abort-after")) MPI_Abort(MPI_COMM_WORLD, 3);
    if (is_server) {
        await_file("client-has-ended");
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        check_intra(MPI_COMM_WORLD);
    }
    return finish();
}
