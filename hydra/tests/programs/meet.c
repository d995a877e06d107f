/* `meet server FILE` and `meet client FILE [HOW]` are two jobs that find each other through FILE.
 * The client ends by MPI_Abort if HOW is `abort-after` or `abort-before` disconnecting. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../../tests/cases/across_jobs.h"

static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(2000);
}

static MPI_Comm by_port(int is_server, const char *file) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm link;
    if (rank == 0 && is_server) CHECK(!MPI_Open_port(MPI_INFO_NULL, port) && !symlink(port, file));
    while (rank == 0 && !is_server && readlink(file, port, sizeof port - 1) < 0) usleep(2000);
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
