/* ranks: 2. A new file gets the striping in its hints, and aggregators follow an old file's. The program's own
   definitions of four calls play Lustre, and keep the layout in a second file. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

struct layout {
    uint32_t magic, pattern;
    uint64_t object[2];
    uint32_t stripe_size;
    uint16_t stripe_count, first_target;
};

static int as_lustre(long result, long *facts) { return facts[0] = 0x0bd00bd0, (int)result; }
int statfs(const char *path, long *facts) { return as_lustre(syscall(SYS_statfs, path, facts), facts); }
int fstatfs(int file, long *facts) { return as_lustre(syscall(SYS_fstatfs, file, facts), facts); }
int statfs64(const char *path, long *facts) { return statfs(path, facts); }
int fstatfs64(int file, long *facts) { return fstatfs(file, facts); }

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    struct layout *layout = va_arg(rest, struct layout *);
    va_end(rest);
    if (request != _IOW('f', 154, long)) return syscall(SYS_ioctl, file, request, layout);
    CHECK(layout->magic == 0x0bd10bd0 && layout->first_target == 0xffff && (fcntl(file, F_GETFL) & O_ASYNC));
    FILE *kept = fopen("layout", "wx");
    CHECK(kept && fwrite(layout, sizeof *layout, 1, kept) == 1);
    return fclose(kept);
}

ssize_t fgetxattr(int file, const char *name, void *value, size_t room) {
    FILE *kept = file >= 0 && !strcmp(name, "lustre.lov") ? fopen("layout", "r") : NULL;
    if (!kept) return -1;
    ssize_t len = fread(value, 1, room, kept);
    fclose(kept);
    return len;
}

static long hint(MPI_File file, const char *key) {
    char value[32] = "0";
    int found;
    MPI_Info used;
    MPI_File_get_info(file, &used);
    MPI_Info_get(used, key, sizeof value - 1, value, &found);
    MPI_Info_free(&used);
    return atol(value);
}

int main(void) {
    MPI_File file;
    MPI_Info hints;
    start();
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "striping_unit", "8388608");
    MPI_Info_set(hints, "striping_factor", "6");
    for (int is_old = 0; is_old < 2; is_old++) {
        int mode = MPI_MODE_RDWR | MPI_MODE_CREATE | (is_old ? 0 : MPI_MODE_EXCL);
        CHECK(MPI_File_open(MPI_COMM_WORLD, "data", mode, hints, &file) == MPI_SUCCESS);
        CHECK(hint(file, "striping_unit") == 8 << 20 && hint(file, "striping_factor") == 6);
        CHECK(hint(file, "cb_block_size") == 8 << 20 && hint(file, "cb_buffer_size") >= 8 << 20);
        MPI_File_close(&file);
        MPI_Info_set(hints, "striping_factor", "2");
        if (!is_old) MPI_Info_delete(hints, "striping_unit");
    }
    MPI_Info_free(&hints);
    return finish();
}
