/* ranks: 3. A send-receive whose buffers overlap sends what was there at the call. --check reports it. */
#include "check.h"

enum { MOST = 1 << 20 };
static int words[2 * MOST + 8];

static int value(int owner, int at) { return 3 * at + owner; }

/* Passes `count` words that lie `stride` apart round the ring, and puts them `shift` strides further on. */
static void pass_on(int count, int stride, int shift, int is_blocking) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size, *into = words + shift * stride, code;
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_vector(count, 1, stride, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < count; i++) words[i * stride] = value(rank, i);
    if (is_blocking)
        code = MPI_Sendrecv(words, 1, spaced, next, 0, into, 1, spaced, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (!(code = MPI_Isendrecv(words, 1, spaced, next, 0, into, 1, spaced, last, 0, MPI_COMM_WORLD, &request)))
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ERROR(is_checked() ? MPI_ERR_BUFFER : MPI_SUCCESS, code);
    for (int i = 0; !is_checked() && i < count; i++) CHECK(into[i * stride] == value(last, i));
    MPI_Type_free(&spaced);
}

int main(void) {
    start();
    return_errors();
    for (int count = 4; count <= MOST; count *= 64)
        for (int form = 0; form < 8; form++) pass_on(count, 1 + form % 2, form & 2, form / 4);
    return finish();
}
