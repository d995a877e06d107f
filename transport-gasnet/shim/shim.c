/* GASNet is macros, and its symbols depend on its release and conduit. This file is compiled against
 * one GASNet and gives it the fixed interface that ../src/shim.rs loads. */
#include <gasnet.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANDLERS = 6, FIRST_INDEX = 128 };

/* A call that failed, and GASNet's name for the error. Both are null after a success. */
typedef struct { const char *call, *error; } outcome;
typedef struct { uint32_t handler; int32_t arguments[3]; const void *data; size_t len; } message;
typedef struct { uint32_t rank, size; size_t max_medium; } facts;
typedef void receiver(void *token, const message *);

static const outcome success;
static gasnet_handlerentry_t table[HANDLERS];
static receiver *receive;
static void (*leave)(int status);
static pid_t owner;
static int leaves_last;

#define TRY(call, ...) \
    do { \
        int code = call(__VA_ARGS__); \
        if (code != GASNET_OK) return (outcome){#call, gasnet_ErrorName(code)}; \
    } while (0)

#define HANDLER(number) \
    static void handler##number(gasnet_token_t token, void *data, size_t len, gasnet_handlerarg_t a, \
                                gasnet_handlerarg_t b, gasnet_handlerarg_t c) { \
        receive(&token, &(message){number, {a, b, c}, data, len}); \
    }
HANDLER(0) HANDLER(1) HANDLER(2) HANDLER(3) HANDLER(4) HANDLER(5)

uint32_t oxmpi_gasnet_interface(void) { return 1; }

/* Whether threads may call this GASNet at the same time. */
int oxmpi_gasnet_is_parallel(void) {
#if defined(GASNET_PAR)
    return 1;
#else
    return 0;
#endif
}

/* Whether the application has started GASNet, in a release that lets us add handlers to it. */
int oxmpi_gasnet_is_started(void) {
#if defined(HYBRID_ENABLED_GASNET)
    return gasnet_isInit();
#elif defined(GEX_SPEC_VERSION_MAJOR)
    return gasneti_thunk_endpoint != NULL;
#else
    return 0;
#endif
}

/* The indices are 0, which asks for free ones: the application may have taken any. */
static outcome add_handlers(void) {
#if defined(HYBRID_ENABLED_GASNET)
    TRY(gasnet_registerHandlers, table, HANDLERS);
#elif defined(GEX_SPEC_VERSION_MAJOR)
    gex_EP_t endpoint;
    gex_AM_Entry_t entries[HANDLERS];
    gasnet_QueryGexObjects(NULL, &endpoint, NULL, NULL);
    for (int i = 0; i < HANDLERS; i++)
        entries[i] = (gex_AM_Entry_t){0, table[i].fnptr, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQREP, 3, NULL, "oxmpi"};
    TRY(gex_EP_RegisterHandlers, endpoint, entries, HANDLERS);
    for (int i = 0; i < HANDLERS; i++) table[i].index = entries[i].gex_index;
#endif
    gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
    TRY(gasnet_barrier_wait, 0, GASNET_BARRIERFLAG_ANONYMOUS);
    return success;
}

/* Collective. */
outcome oxmpi_gasnet_start(receiver *callback, facts *found) {
    void (*handlers[HANDLERS])() = {handler0, handler1, handler2, handler3, handler4, handler5};
    int is_guest = oxmpi_gasnet_is_started();
    receive = callback;
    for (int i = 0; i < HANDLERS; i++)
        table[i] = (gasnet_handlerentry_t){is_guest ? 0 : FIRST_INDEX + i, handlers[i]};
    if (is_guest) {
        outcome added = add_handlers();
        if (added.call) return added;
    } else {
        TRY(gasnet_init, NULL, NULL);
        /* No segment: everything goes in Medium messages. */
        TRY(gasnet_attach, table, HANDLERS, 0, 0);
    }
    *found = (facts){gasnet_mynode(), gasnet_nodes(), gasnet_AMMaxMedium()};
    return success;
}

/* Gives each node a number that it shares with those with which it can share memory. */
outcome oxmpi_gasnet_hosts(uint32_t *hosts) {
    gasnet_node_t size = gasnet_nodes();
    gasnet_nodeinfo_t *nodes = calloc(size, sizeof *nodes);
    if (!nodes) return (outcome){"calloc", "no memory"};
    int code = gasnet_getNodeInfo(nodes, size);
    for (gasnet_node_t i = 0; i < size; i++) hosts[i] = nodes[i].supernode;
    free(nodes);
    return code == GASNET_OK ? success : (outcome){"gasnet_getNodeInfo", gasnet_ErrorName(code)};
}

const char *oxmpi_gasnet_getenv(const char *name) { return gasnet_getenv(name); }

outcome oxmpi_gasnet_request(uint32_t node, const message *m) {
    TRY(gasnet_AMRequestMedium3, node, table[m->handler].index, (void *)m->data, m->len, m->arguments[0],
        m->arguments[1], m->arguments[2]);
    return success;
}

outcome oxmpi_gasnet_reply(gasnet_token_t *token, const message *m) {
    TRY(gasnet_AMReplyMedium3, *token, table[m->handler].index, (void *)m->data, m->len, m->arguments[0],
        m->arguments[1], m->arguments[2]);
    return success;
}

outcome oxmpi_gasnet_source(gasnet_token_t *token, uint32_t *source) {
    gasnet_node_t node;
    TRY(gasnet_AMGetMsgSource, *token, &node);
    *source = node;
    return success;
}

outcome oxmpi_gasnet_poll(void) {
    int code = gasnet_AMPoll();
    return code == GASNET_OK ? success : (outcome){"gasnet_AMPoll", gasnet_ErrorName(code)};
}

void oxmpi_gasnet_exit(int status) { gasnet_exit(status); }

static void run_leave(int status, void *unused) {
    (void)unused;
    if (getpid() == owner) leave(status);
}

/* Has `callback` run when the process exits: before GASNet's own exit handler if there is one, and
 * otherwise last of all, since gasnet_exit skips whatever has not run by then. */
void oxmpi_gasnet_on_exit(void (*callback)(int status)) {
    const char *catches = gasnet_getenv("GASNET_CATCH_EXIT");
    leave = callback;
    owner = getpid();
    leaves_last = catches && !strcmp(catches, "0");
    if (!leaves_last) on_exit(run_leave, NULL);
}

/* A handler that is added now runs after every library's destructors. */
__attribute__((destructor)) static void leave_last(void) {
    if (leaves_last) on_exit(run_leave, NULL);
}
