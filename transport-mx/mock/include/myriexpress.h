/* The mock's interface: as much of MX as the transport uses. */
#ifndef MOCK_MYRIEXPRESS_H
#define MOCK_MYRIEXPRESS_H

#include <stdint.h>

#define MX_ANY_NIC 0xffffffffU
#define MX_ANY_ENDPOINT 0xffffffffU
#define MX_MATCH_MASK_NONE UINT64_MAX

typedef enum { MX_SUCCESS = 0, MX_ALREADY_INITIALIZED = 3 } mx_return_t;
typedef enum { MX_STATUS_SUCCESS = 0 } mx_status_code_t;
typedef enum { MX_PARAM_CONTEXT_ID = 2 } mx_param_key_t;
typedef struct mock_endpoint *mx_endpoint_t;
typedef struct mock_request *mx_request_t;
typedef struct { uint64_t words[2]; } mx_endpoint_addr_t;
typedef struct { void *segment_ptr; uint32_t segment_length; } mx_segment_t;
typedef mx_return_t (*mx_error_handler_t)(char *, mx_return_t);
typedef struct {
    mx_status_code_t code;
    mx_endpoint_addr_t source;
    uint64_t match_info;
    uint32_t msg_length, xfer_length;
    void *context;
} mx_status_t;
typedef struct {
    mx_param_key_t key;
    union { mx_error_handler_t handler; struct { uint8_t bits, shift; } context_id; } val;
} mx_param_t;

extern const mx_error_handler_t MX_ERRORS_RETURN;

mx_return_t mx__init_api(int);
mx_return_t mx_finalize(void);
mx_error_handler_t mx_set_error_handler(mx_error_handler_t);
const char *mx_strerror(mx_return_t);
const char *mx_strstatus(mx_status_code_t);
mx_return_t mx_open_endpoint(uint32_t, uint32_t, uint32_t, mx_param_t *, uint32_t, mx_endpoint_t *);
mx_return_t mx_close_endpoint(mx_endpoint_t);
mx_return_t mx_get_endpoint_addr(mx_endpoint_t, mx_endpoint_addr_t *);
mx_return_t mx_decompose_endpoint_addr(mx_endpoint_addr_t, uint64_t *, uint32_t *);
mx_return_t mx_connect(mx_endpoint_t, uint64_t, uint32_t, uint32_t, uint32_t, mx_endpoint_addr_t *);
mx_return_t mx_isend(mx_endpoint_t, mx_segment_t *, uint32_t, mx_endpoint_addr_t, uint64_t, void *, mx_request_t *);
mx_return_t mx_issend(mx_endpoint_t, mx_segment_t *, uint32_t, mx_endpoint_addr_t, uint64_t, void *, mx_request_t *);
mx_return_t mx_irecv(mx_endpoint_t, mx_segment_t *, uint32_t, uint64_t, uint64_t, void *, mx_request_t *);
mx_return_t mx_test_any(mx_endpoint_t, uint64_t, uint64_t, mx_status_t *, uint32_t *);
mx_return_t mx_cancel(mx_endpoint_t, mx_request_t *, uint32_t *);

#endif
