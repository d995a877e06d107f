/* Opens each plug-in with RTLD_LOCAL and runs it. The argument "close" closes the last one. */
#include "../cases/check.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    start();
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        CHECK(argc == 1);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize() || bad;
    }

    setenv("PLUGIN_HOST", argv[0], 1);
    void *plugin = NULL;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "close") == 0) {
            dlclose(plugin);
            continue;
        }
        plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "run_plugin"))();
    }
    return finish();
}
