/* ranks: 1. Packing advances the position, spares the gaps, follows absolute addresses, and stays inside its buffer. */
#include "check.h"

int main(void) {
    start();
    struct { short value; int index; } pairs[2] = {{-2, 258}, {3, 4}}, back[2];
    unsigned char packed[32];
    int position = 1, needed;
    MPI_Count wide = 1, wide_needed;
    MPI_Aint at = 0;

    MPI_Pack_size(2, MPI_SHORT_INT, MPI_COMM_WORLD, &needed);
    MPI_Pack_size_c(2, MPI_SHORT_INT, MPI_COMM_WORLD, &wide_needed);
    MPI_Pack(pairs, 2, MPI_SHORT_INT, packed, sizeof packed, &position, MPI_COMM_WORLD);
    memset(back, 0x55, sizeof back);
    MPI_Unpack_c(packed, position, &wide, back, 2, MPI_SHORT_INT, MPI_COMM_WORLD);
    CHECK(needed == 12 && wide_needed == 12 && position == 13 && wide == 13);
    CHECK(back[0].value == -2 && back[1].index == 4 && ((char *)back)[2] == 0x55);
    MPI_Pack_size(1 << 30, MPI_INT, MPI_COMM_WORLD, &needed);
    CHECK(needed == MPI_UNDEFINED);

    wide = 0;
    MPI_Pack_external_size_c("external32", 2, MPI_SHORT_INT, &wide_needed);
    MPI_Pack_external_c("external32", pairs, 2, MPI_SHORT_INT, packed, sizeof packed, &wide);
    CHECK(wide_needed == 12 && wide == 12 && !memcmp(packed, "\xff\xfe\0\0\1\2\0\3\0\0\0\4", 12));
    memset(back, 0x55, sizeof back);
    MPI_Unpack_external("external32", packed, 12, &at, back, 2, MPI_SHORT_INT);
    CHECK(at == 12 && back[0].value == -2 && back[0].index == 258 && ((char *)back)[2] == 0x55);

    int cells[3] = {5, 6, 7}, got[2];
    MPI_Aint places[2];
    MPI_Datatype absolute;
    MPI_Get_address(&cells[2], &places[0]);
    places[1] = MPI_Aint_add(places[0], -8);
    CHECK(MPI_Aint_diff(places[0], places[1]) == 8);
    MPI_Type_create_hindexed_block(2, 1, places, MPI_INT, &absolute);
    return_errors();
    wide = position = 0;
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Pack_c(MPI_BOTTOM, 1, absolute, packed, 8, &wide, MPI_COMM_WORLD));
    MPI_Type_commit(&absolute);
    MPI_Pack_c(MPI_BOTTOM, 1, absolute, packed, 8, &wide, MPI_COMM_WORLD);
    MPI_Unpack(packed, 8, &position, got, 2, MPI_INT, MPI_COMM_WORLD);
    CHECK(got[0] == 7 && got[1] == 5);

    at = position = 0;
    memset(packed, 0x55, sizeof packed);
    CHECK(MPI_Pack(NULL, 0, MPI_INT, NULL, 0, &position, MPI_COMM_WORLD) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Pack(cells, 3, MPI_INT, packed, 11, &position, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Unpack(packed, 11, &position, cells, 3, MPI_INT, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Pack_external("external32", cells, 3, MPI_INT, packed, 11, &at));
    CHECK(position == 0 && at == 0 && packed[11] == 0x55 && cells[2] == 7);
    CHECK_ERROR(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("external64", 1, MPI_INT, &at));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Pack(cells, -1, MPI_INT, packed, 11, &position, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Pack_size(1, MPI_INT, MPI_COMM_NULL, &needed));
    position = -1;
    CHECK_ERROR(MPI_ERR_ARG, MPI_Pack(cells, 1, MPI_INT, packed, 11, &position, MPI_COMM_WORLD));
    return finish();
}
