/* The mock's interface: as much of GASNet as the shim uses, as plain functions. */
#ifndef MOCK_GASNET_H
#define MOCK_GASNET_H

#include <stddef.h>
#include <stdint.h>

#define HYBRID_ENABLED_GASNET 1
#define GASNET_OK 0
#define GASNET_BARRIERFLAG_ANONYMOUS 1

typedef uint32_t gasnet_node_t;
typedef uint8_t gasnet_handler_t;
typedef int32_t gasnet_handlerarg_t;
typedef struct mock_token *gasnet_token_t;
typedef struct { gasnet_handler_t index; void (*fnptr)(); } gasnet_handlerentry_t;
typedef struct { gasnet_node_t host, supernode; uintptr_t offset; } gasnet_nodeinfo_t;

int gasnet_init(int *, char ***);
int gasnet_isInit(void);
int gasnet_attach(gasnet_handlerentry_t *, int, uintptr_t, uintptr_t);
int gasnet_registerHandlers(gasnet_handlerentry_t *, int);
void gasnet_exit(int);
gasnet_node_t gasnet_mynode(void);
gasnet_node_t gasnet_nodes(void);
int gasnet_getNodeInfo(gasnet_nodeinfo_t *, int);
char *gasnet_getenv(const char *);
const char *gasnet_ErrorName(int);
size_t gasnet_AMMaxMedium(void);
int gasnet_AMRequestMedium3(gasnet_node_t, gasnet_handler_t, void *, size_t, int32_t, int32_t, int32_t);
int gasnet_AMReplyMedium3(gasnet_token_t, gasnet_handler_t, void *, size_t, int32_t, int32_t, int32_t);
int gasnet_AMGetMsgSource(gasnet_token_t, gasnet_node_t *);
int gasnet_AMPoll(void);
void gasnet_barrier_notify(int, int);
int gasnet_barrier_wait(int, int);

#endif
