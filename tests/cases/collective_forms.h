/* Runs a collective in each of its forms. */
#ifndef COLLECTIVE_FORMS_H
#define COLLECTIVE_FORMS_H

#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
static int form;

static inline void complete(MPI_Request *request) {
    if (form == PERSISTENT) MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(request);
    CHECK(*request == MPI_REQUEST_NULL);
}

#define RUN_AS(suffix, Name, name, ...) \
    do { \
        MPI_Request request; \
        if (form == BLOCKING) MPI_##Name##suffix(__VA_ARGS__); \
        if (form == NONBLOCKING) MPI_I##name##suffix(__VA_ARGS__, &request); \
        if (form == PERSISTENT) MPI_##Name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request); \
        if (form != BLOCKING) complete(&request); \
    } while (0)
#define RUN(...) RUN_AS(, __VA_ARGS__)
#define RUN_C(...) RUN_AS(_c, __VA_ARGS__)

#endif
