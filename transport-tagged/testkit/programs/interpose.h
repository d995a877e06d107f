/* What the interposing libraries share. Each defines REAL_LIBRARY first. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static char doomed[64];
static atomic_int spared = -1, alive;

/* Has one call of this name fail, after `count` that succeed. */
void fail(const char *name, int count) {
    snprintf(doomed, sizeof doomed, "%s", name);
    spared = count;
}

/* How many objects have been made and not released. */
int objects(void) { return alive; }

static int fails(const char *name) { return !strcmp(name, doomed) && spared-- == 0; }

/* Linking to the library instead would send its calls to itself through us. */
static void *real(const char *name) {
    static void *_Atomic library;
    if (!library) library = dlopen(REAL_LIBRARY, RTLD_NOW);
    return dlsym(library, name);
}

#define REAL(function) ((__typeof__(&function))real(#function))
