/* Stands in front of UCX, counts its objects, and fails a call on demand. */
#include <ucp/api/ucp.h>

#define REAL_LIBRARY "libucp.so.0"
#include "interpose.h"

#define ERROR UCS_ERR_NO_MEMORY

/* A call that can fail, and that makes `made` objects if it does not. */
#define FALLIBLE(function, made, parameters, arguments) \
    ucs_status_t function parameters { \
        ucs_status_t status = fails(#function) ? ERROR : REAL(function) arguments; \
        if (status == UCS_OK) alive += made; \
        return status; \
    }

#define RELEASE(function, parameters, arguments) \
    void function parameters { \
        alive--; \
        REAL(function) arguments; \
    }

FALLIBLE(ucp_config_read, 1, (const char *prefix, const char *file, ucp_config_t **config), (prefix, file, config))
FALLIBLE(ucp_config_modify, 0, (ucp_config_t *config, const char *name, const char *value), (config, name, value))
FALLIBLE(ucp_init_version, 1,
         (unsigned major, unsigned minor, const ucp_params_t *params, const ucp_config_t *config, ucp_context_h *context),
         (major, minor, params, config, context))
FALLIBLE(ucp_worker_create, 1, (ucp_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker),
         (context, params, worker))
FALLIBLE(ucp_worker_get_address, 1, (ucp_worker_h worker, ucp_address_t **address, size_t *len), (worker, address, len))
FALLIBLE(ucp_worker_get_efd, 0, (ucp_worker_h worker, int *descriptor), (worker, descriptor))
FALLIBLE(ucp_worker_arm, 0, (ucp_worker_h worker), (worker))
FALLIBLE(ucp_ep_create, 1, (ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep), (worker, params, ep))

RELEASE(ucp_config_release, (ucp_config_t *config), (config))
RELEASE(ucp_cleanup, (ucp_context_h context), (context))
RELEASE(ucp_worker_destroy, (ucp_worker_h worker), (worker))
RELEASE(ucp_worker_release_address, (ucp_worker_h worker, ucp_address_t *address), (worker, address))
RELEASE(ucp_request_free, (void *request), (request))

const char *ucs_status_string(ucs_status_t status) { return REAL(ucs_status_string)(status); }
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release) { REAL(ucp_get_version)(major, minor, release); }
unsigned ucp_worker_progress(ucp_worker_h worker) { return REAL(ucp_worker_progress)(worker); }
void ucp_request_cancel(ucp_worker_h worker, void *request) { REAL(ucp_request_cancel)(worker, request); }

/* No put or get is made here, so these calls need only exist. */
#define UNUSED(function) __asm__(".globl " #function "\n.set " #function ", unused");
__attribute__((used)) static void unused(void) { __builtin_trap(); }
UNUSED(ucp_mem_map) UNUSED(ucp_mem_unmap) UNUSED(ucp_rkey_pack) UNUSED(ucp_rkey_buffer_release) UNUSED(ucp_ep_rkey_unpack)
UNUSED(ucp_rkey_destroy) UNUSED(ucp_put_nbx) UNUSED(ucp_get_nbx) UNUSED(ucp_ep_flush_nbx)

static ucs_status_ptr_t counted(ucs_status_ptr_t result) {
    if (UCS_PTR_IS_PTR(result)) alive++;
    return result;
}

static _Atomic ucp_send_nbx_callback_t on_send;
static _Atomic ucp_tag_recv_nbx_callback_t on_receive;

static void sent(void *request, ucs_status_t status, void *data) {
    on_send(request, fails("ucp_tag_send_nbx!") ? ERROR : status, data);
}

static void received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *data) {
    on_receive(request, fails("ucp_tag_recv_nbx!") ? ERROR : status, info, data);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *start, size_t len, ucp_tag_t tag, const ucp_request_param_t *given) {
    if (fails("ucp_tag_send_nbx")) return UCS_STATUS_PTR(ERROR);
    ucp_request_param_t param = *given;
    on_send = param.cb.send;
    param.cb.send = sent;
    return counted(REAL(ucp_tag_send_nbx)(ep, start, len, tag, &param));
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *start, size_t len, ucp_tag_t tag, ucp_tag_t mask,
                                  const ucp_request_param_t *given) {
    if (fails("ucp_tag_recv_nbx")) return UCS_STATUS_PTR(ERROR);
    ucp_request_param_t param = *given;
    on_receive = param.cb.recv;
    param.cb.recv = received;
    return counted(REAL(ucp_tag_recv_nbx)(worker, start, len, tag, mask, &param));
}

/* The endpoint of a close that fails goes with its worker. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param) {
    alive--;
    return fails("ucp_ep_close_nbx") ? UCS_STATUS_PTR(ERROR) : counted(REAL(ucp_ep_close_nbx)(ep, param));
}
