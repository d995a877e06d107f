/* Stands in front of libfabric, counts its objects, and fails a call on demand. Most calls go
 * through an object's tables, so each object is given copies that lead here. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#define REAL_LIBRARY "libfabric.so.1"
#include "interpose.h"

#define ERROR (-FI_ENOMEM)

/* An object's own tables, and those that it is given. It is found through the object's context. */
struct tables {
    struct fi_ops fid;
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_av av;
    struct fi_ops_cq cq;
    struct fi_ops_cm cm;
    struct fi_ops_tagged tagged;
};
struct shadow {
    struct tables real, ours;
    /* The context of an operation that has succeeded, and is to be reported as failed. */
    void *failed;
};

#define SHADOW(object) ((struct shadow *)((struct fid *)(object))->context)
#define OWN(object) SHADOW(object)->real
#define DIVERT(object, pointer, table) \
    (OWN(object).table = SHADOW(object)->ours.table = *(pointer), (pointer) = &SHADOW(object)->ours.table)
#define UNLESS(name, call) (fails(name) ? ERROR : (call))

static int on_close(struct fid *object) {
    struct shadow *shadow = SHADOW(object);
    int result = shadow->real.fid.close(object);
    if (result) return result;
    free(shadow);
    alive--;
    return UNLESS("fi_close", 0);
}

static int on_bind(struct fid *object, struct fid *other, uint64_t flags) {
    return UNLESS("fi_ep_bind", OWN(object).fid.bind(object, other, flags));
}

static int on_control(struct fid *object, int command, void *argument) {
    return UNLESS(command == FI_ENABLE ? "fi_enable" : "fi_control", OWN(object).fid.control(object, command, argument));
}

static void adopt(struct fid *object) {
    alive++;
    object->context = calloc(1, sizeof(struct shadow));
    DIVERT(object, object->ops, fid);
    object->ops->close = on_close;
    object->ops->bind = on_bind;
    object->ops->control = on_control;
}

static int on_insert(struct fid_av *av, const void *name, size_t count, fi_addr_t *entry, uint64_t flags, void *context) {
    return UNLESS("fi_av_insert", OWN(av).av.insert(av, name, count, entry, flags, context));
}

static int on_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context) {
    int result = UNLESS("fi_av_open", OWN(domain).domain.av_open(domain, attr, av, context));
    if (result) return result;
    adopt(&(*av)->fid);
    DIVERT(*av, (*av)->ops, av)->insert = on_insert;
    return 0;
}

static ssize_t on_read(struct fid_cq *cq, void *entries, size_t count) {
    struct fi_cq_tagged_entry *entry = entries;
    /* The library reads nothing from its own queue in order to make progress. */
    if (!count) return OWN(cq).cq.read(cq, entries, 0);
    if (fails("fi_cq_readerr")) {
        SHADOW(cq)->failed = cq;
        return -FI_EAVAIL;
    }
    ssize_t result = UNLESS("fi_cq_read", OWN(cq).cq.read(cq, entry, 1));
    if (result != 1 || !fails(entry->flags & FI_RECV ? "fi_trecv!" : "fi_tsend!")) return result;
    SHADOW(cq)->failed = entry->op_context;
    return -FI_EAVAIL;
}

static ssize_t on_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags) {
    void *failed = SHADOW(cq)->failed;
    SHADOW(cq)->failed = NULL;
    if (!failed) return OWN(cq).cq.readerr(cq, entry, flags);
    if (failed == cq) return ERROR;
    *entry = (struct fi_cq_err_entry){.op_context = failed, .err = -ERROR};
    return 1;
}

static int on_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context) {
    int result = UNLESS("fi_cq_open", OWN(domain).domain.cq_open(domain, attr, cq, context));
    if (result) return result;
    adopt(&(*cq)->fid);
    DIVERT(*cq, (*cq)->ops, cq)->read = on_read;
    (*cq)->ops->readerr = on_readerr;
    return 0;
}

static int on_getname(struct fid *ep, void *name, size_t *len) { return UNLESS("fi_getname", OWN(ep).cm.getname(ep, name, len)); }

static ssize_t on_recv(struct fid_ep *ep, void *start, size_t len, void *desc, fi_addr_t from, uint64_t tag, uint64_t ignore,
                       void *context) {
    return UNLESS("fi_trecv", OWN(ep).tagged.recv(ep, start, len, desc, from, tag, ignore, context));
}

static ssize_t on_send(struct fid_ep *ep, const void *start, size_t len, void *desc, fi_addr_t to, uint64_t tag, void *context) {
    return UNLESS("fi_tsend", OWN(ep).tagged.send(ep, start, len, desc, to, tag, context));
}

static ssize_t on_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *message, uint64_t flags) {
    return UNLESS("fi_tsendmsg", OWN(ep).tagged.sendmsg(ep, message, flags));
}

static ssize_t on_inject(struct fid_ep *ep, const void *start, size_t len, fi_addr_t to, uint64_t tag) {
    return UNLESS("fi_tinject", OWN(ep).tagged.inject(ep, start, len, to, tag));
}

static int on_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
    int result = UNLESS("fi_endpoint", OWN(domain).domain.endpoint(domain, info, ep, context));
    if (result) return result;
    adopt(&(*ep)->fid);
    DIVERT(*ep, (*ep)->cm, cm)->getname = on_getname;
    DIVERT(*ep, (*ep)->tagged, tagged)->recv = on_recv;
    (*ep)->tagged->send = on_send;
    (*ep)->tagged->sendmsg = on_sendmsg;
    (*ep)->tagged->inject = on_inject;
    return 0;
}

static int on_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
    int result = UNLESS("fi_domain", OWN(fabric).fabric.domain(fabric, info, domain, context));
    if (result) return result;
    adopt(&(*domain)->fid);
    DIVERT(*domain, (*domain)->ops, domain)->av_open = on_av_open;
    (*domain)->ops->cq_open = on_cq_open;
    (*domain)->ops->endpoint = on_endpoint;
    return 0;
}

static int on_trywait(struct fid_fabric *fabric, struct fid **objects, int count) {
    return UNLESS("fi_trywait", OWN(fabric).fabric.trywait(fabric, objects, count));
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
    int result = UNLESS("fi_fabric", REAL(fi_fabric)(attr, fabric, context));
    if (result) return result;
    adopt(&(*fabric)->fid);
    DIVERT(*fabric, (*fabric)->ops, fabric)->domain = on_domain;
    (*fabric)->ops->trywait = on_trywait;
    return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **found) {
    int result = UNLESS("fi_getinfo", REAL(fi_getinfo)(version, node, service, flags, hints, found));
    if (!result) alive++;
    return result;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) {
    if (fails("fi_dupinfo")) return NULL;
    alive++;
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info) {
    alive--;
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int number) { return REAL(fi_strerror)(number); }
