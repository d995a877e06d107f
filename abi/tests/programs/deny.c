/* deny CALL[,CALL...] PROGRAM [ARGUMENTS]: runs a program with those system calls refused, as a sandbox would. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {#name, SYS_##name}
static const struct { const char *name; int number; } CALLS[] = {
    CALL(membarrier), CALL(process_vm_readv), CALL(process_vm_writev), CALL(ptrace), CALL(memfd_create),
    CALL(sched_setaffinity), CALL(sched_getaffinity), CALL(pidfd_open), CALL(madvise), CALL(getcpu), CALL(fallocate),
};

static int deny(int number) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
}

int main(int argc, char **argv) {
    for (char *name = argc > 2 ? strtok(argv[1], ",") : NULL; name; name = strtok(NULL, ",")) {
        size_t i = 0, count = sizeof CALLS / sizeof *CALLS;
        while (i < count && strcmp(name, CALLS[i].name) != 0) i++;
        if (i == count || deny(CALLS[i].number)) return fprintf(stderr, "cannot deny %s\n", name), 2;
    }
    execvp(argv[2], argv + 2);
    return perror(argv[2]), 2;
}
