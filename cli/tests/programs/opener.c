/* Opens each argument as an interpreter would, and calls report() of the last. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words) {
    void *library = 0;
    for (int i = 1; i < count; i++)
        if (!(library = dlopen(words[i], RTLD_NOW)))
            return fprintf(stderr, "cannot open %s\n", words[i]), 0;
    return ((int (*)(void))dlsym(library, "report"))();
}
