/* oxmpi-gasnetrun RANKS PROGRAM [ARGUMENTS]: starts a job on GASNet's udp conduit.
 * A process that gives gasnet_init a program and a count becomes that job's master. */
#include <gasnet.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    char *end = NULL;
    if (argc < 3 || strtol(argv[1], &end, 10) < 1 || *end) {
        fputs("usage: oxmpi-gasnetrun RANKS PROGRAM [ARGUMENTS]\n", stderr);
        return 2;
    }
    /* The ranks end the job themselves, once all their exit handlers have run. */
    setenv("GASNET_CATCH_EXIT", "0", 0);
    /* Signals are the program's. The ranks read GASNet's variables from this process. */
    setenv("GASNET_NO_CATCH_SIGNAL", "*", 0);
    char *ranks = argv[1];
    argv[1] = argv[2];
    argv[2] = ranks;
    argc--, argv++;
    int code = gasnet_init(&argc, &argv);
    fprintf(stderr, "oxmpi-gasnetrun: gasnet_init returned %s\n", gasnet_ErrorName(code));
    return 1;
}
