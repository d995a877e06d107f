/* The mock's interface: as much of MXM as the transport uses. */
#ifndef MOCK_MXM_API_H
#define MOCK_MXM_API_H

#include <stddef.h>
#include <stdint.h>

typedef enum { MXM_OK = 0, MXM_ERR_NO_PROGRESS = 10, MXM_ERR_BUFFER_TOO_SMALL = 11 } mxm_error_t;
enum mock_state { MXM_REQ_NEW = 1, MXM_REQ_INPROGRESS = 4, MXM_REQ_COMPLETED = 32 };
enum mock_data_type { MXM_REQ_DATA_BUFFER = 0 };
enum mock_opcode { MXM_REQ_OP_SEND = 0, MXM_REQ_OP_SEND_SYNC = 1 };

typedef struct mock_options mxm_context_opts_t, mxm_ep_opts_t;
typedef struct mock_context *mxm_h;
typedef struct mock_endpoint *mxm_ep_h;
typedef struct mock_connection *mxm_conn_h;
typedef struct mock_queue *mxm_mq_h;
typedef struct { void *ptr; size_t length; void *memh; } mxm_req_buffer_t;
typedef struct {
    enum mock_state state;
    mxm_mq_h mq;
    mxm_conn_h conn;
    enum mock_data_type data_type;
    union { mxm_req_buffer_t buffer; } data;
    void *context;
    void (*completed_cb)(void *);
    mxm_error_t error;
    char reserved[8];
} mxm_req_base_t;
typedef struct {
    mxm_req_base_t base;
    enum mock_opcode opcode;
    unsigned flags;
    union { struct { uint32_t tag, imm_data; } send; uint64_t others[4]; } op;
    char reserved[72];
} mxm_send_req_t;
typedef struct { mxm_conn_h source; uint32_t sender_tag, sender_imm; size_t sender_len, actual_len; } mxm_recv_completion_t;
typedef struct { mxm_req_base_t base; uint32_t tag, tag_mask; mxm_recv_completion_t completion; char reserved[48]; } mxm_recv_req_t;

unsigned long mxm_get_version(void);
const char *mxm_error_string(mxm_error_t);
mxm_error_t mxm_config_read_opts(mxm_context_opts_t **, mxm_ep_opts_t **, const char *, const char *, unsigned);
void mxm_config_free_context_opts(mxm_context_opts_t *);
void mxm_config_free_ep_opts(mxm_ep_opts_t *);
mxm_error_t mxm_init(mxm_context_opts_t *, mxm_h *);
void mxm_cleanup(mxm_h);
mxm_error_t mxm_mq_create(mxm_h, uint16_t, mxm_mq_h *);
void mxm_mq_destroy(mxm_mq_h);
mxm_error_t mxm_ep_create(mxm_h, mxm_ep_opts_t *, mxm_ep_h *);
void mxm_ep_destroy(mxm_ep_h);
mxm_error_t mxm_ep_get_address(mxm_ep_h, void *, size_t *);
mxm_error_t mxm_ep_connect(mxm_ep_h, void *, mxm_conn_h *);
mxm_error_t mxm_ep_disconnect(mxm_conn_h);
mxm_error_t mxm_req_send(mxm_send_req_t *);
mxm_error_t mxm_req_recv(mxm_recv_req_t *);
mxm_error_t mxm_req_cancel_send(mxm_send_req_t *);
mxm_error_t mxm_req_cancel_recv(mxm_recv_req_t *);
mxm_error_t mxm_progress(mxm_h);

#endif
