/* ranks: 4. Groups meet at a published port. Strangers, and clients that gave up, are passed over. */
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "across_jobs.h"

#define SERVICE "a service; by name"

static char port[MPI_MAX_PORT_NAME];

static int dial(int number) {
    struct sockaddr_in address = {AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Returns the socket of one that said a wrong password. */
static int send_strangers(void) {
    int number = 0;
    CHECK(sscanf(port, "oxmpi/%*32s/%*32s/%d", &number) == 1);
    int wrong = dial(number), stammering = dial(number);
    CHECK(write(wrong, "GET / HTTP/1.0\r\n", 16) == 16 && write(stammering, "GET", 3) == 3);
    close(dial(number));
    for (int silent = 0; silent < 80; silent++) dial(number);
    return wrong;
}

static void ports(MPI_Comm half, int is_server) {
    MPI_Comm link;
    MPI_Info local = hint("ip_address", "127.0.0.1"), brief = hint("timeout", "0.05");
    int stranger = -1;
    char byte;
    if (rank == 2) {
        CHECK_ERROR(MPI_ERR_NAME, MPI_Lookup_name(SERVICE, MPI_INFO_NULL, port));
        CHECK(MPI_Open_port(local, port) == MPI_SUCCESS);
        CHECK(MPI_Publish_name(SERVICE, MPI_INFO_NULL, port) == MPI_SUCCESS);
        CHECK_ERROR(MPI_ERR_SERVICE, MPI_Publish_name(SERVICE, MPI_INFO_NULL, port));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!is_server) {
        CHECK(MPI_Lookup_name(SERVICE, MPI_INFO_NULL, port) == MPI_SUCCESS);
        CHECK_ERROR(MPI_ERR_PORT, MPI_Comm_connect(port, brief, 0, half, &link));
        CHECK_ERROR(MPI_ERR_PORT, MPI_Comm_connect("host:27", MPI_INFO_NULL, 0, half, &link));
        CHECK_ERROR(MPI_ERR_PORT, MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &link));
        CHECK(link == MPI_COMM_NULL);
        if (rank == 1) stranger = send_strangers();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_server) CHECK(MPI_Comm_accept(rank == 2 ? port : NULL, MPI_INFO_NULL, 1, half, &link) == MPI_SUCCESS);
    else CHECK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &link) == MPI_SUCCESS);
    if (rank == 1) CHECK(read(stranger, &byte, 1) <= 0);
    check_constructors(link);
    MPI_Comm_disconnect(&link);
    if (rank == 2) {
        CHECK_ERROR(MPI_ERR_SERVICE, MPI_Unpublish_name(SERVICE, MPI_INFO_NULL, "another port"));
        CHECK(MPI_Unpublish_name(SERVICE, MPI_INFO_NULL, port) == MPI_SUCCESS);
        CHECK_ERROR(MPI_ERR_SERVICE, MPI_Unpublish_name(SERVICE, MPI_INFO_NULL, port));
        CHECK(MPI_Close_port(port) == MPI_SUCCESS);
        CHECK_ERROR(MPI_ERR_PORT, MPI_Close_port(port));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!is_server) CHECK_ERROR(MPI_ERR_PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &link));
    MPI_Info_free(&local), MPI_Info_free(&brief);
}

/* A socket whose other end is not an MPI process. */
static void join_nobody(void) {
    MPI_Comm link;
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(write(ends[1], "something else entirely", 23) == 23);
    CHECK_ERROR(MPI_ERR_OTHER, MPI_Comm_join(ends[0], &link));
    close(ends[1]);
    CHECK_ERROR(MPI_ERR_OTHER, MPI_Comm_join(ends[0], &link));
    close(ends[0]);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_join(-1, &link));
}

int main(void) {
    MPI_Comm half, world = MPI_COMM_WORLD;
    start();
    return_errors();
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    ports(half, rank % 2 == 0);
    join_nobody();
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_disconnect(&world));
    MPI_Comm_free(&half);
    return finish();
}
