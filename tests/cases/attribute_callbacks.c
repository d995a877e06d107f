/* ranks: 2. Attributes of communicators and datatypes are copied and deleted by their callbacks, which may call MPI or fail. */
#include "check.h"

static char letters[] = "abcdefgh", deleted[16];
static int failure; /* what the callbacks return */

static int copy_next(MPI_Comm comm, int key, void *state, void *value, void *out, int *keep) {
    void *read;
    MPI_Comm_get_attr(comm, key, &read, keep);
    CHECK(*keep && read == value && state == letters);
    *(char **)out = (char *)value + 1;
    return failure;
}

static int log_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int ranks = 0;
    CHECK(!MPI_Comm_size(comm, &ranks) && ranks == size);
    strncat(deleted, value, 1);
    return failure;
}

static int log_type_deletion(MPI_Datatype type, int key, void *value, void *state) {
    int bytes = 0;
    CHECK(!MPI_Type_size(type, &bytes) && bytes > 0);
    strncat(deleted, value, 1);
    return failure;
}

/* Deletes the attribute named by `state`, then its own, then frees its own key. */
static int tidy_up(MPI_Comm comm, int key, void *value, void *state) {
    strncat(deleted, value, 1);
    return MPI_Comm_delete_attr(comm, *(int *)state) || MPI_Comm_delete_attr(comm, key) || MPI_Comm_free_keyval(&key);
}

static int were_deleted(const char *expected) {
    int same = !strcmp(deleted, expected);
    deleted[0] = 0;
    return same;
}

static char letter(MPI_Comm comm, int key) {
    char *value;
    int found;
    return !MPI_Comm_get_attr(comm, key, &value, &found) && found ? *value : '-';
}

static void communicators(void) {
    MPI_Comm comm, copy;
    int own, dup, none, tidy;
    MPI_Comm_create_keyval(copy_next, log_deletion, &own, letters);
    MPI_Keyval_create(MPI_DUP_FN, log_deletion, &dup, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &none, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, tidy_up, &tidy, &own);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Attr_put(comm, dup, letters + 3);
    MPI_Comm_set_attr(comm, own, letters + 7);
    MPI_Comm_set_attr(comm, own, letters);
    MPI_Comm_set_attr(comm, none, letters + 4);
    CHECK(were_deleted("h"));

    MPI_Comm_dup(comm, &copy);
    CHECK(letter(copy, own) == 'b' && letter(copy, dup) == 'd' && letter(copy, none) == '-');
    MPI_Comm_free(&copy);
    CHECK(were_deleted("bd"));

    failure = MPI_ERR_NO_SPACE;
    CHECK_ERROR(MPI_ERR_NO_SPACE, MPI_Comm_delete_attr(comm, own));
    CHECK_ERROR(MPI_ERR_NO_SPACE, MPI_Comm_set_attr(comm, own, letters + 5));
    CHECK_ERROR(MPI_ERR_NO_SPACE, MPI_Comm_free(&comm));
    CHECK(letter(comm, own) == 'a' && were_deleted("aaa"));
    CHECK_ERROR(MPI_ERR_NO_SPACE, MPI_Comm_dup(comm, &copy));
    CHECK(were_deleted("d")); /* the copy that had been made */
    failure = MPI_SUCCESS;

    MPI_Comm_set_attr(comm, tidy, letters + 6);
    MPI_Keyval_free(&dup);
    CHECK(dup == MPI_KEYVAL_INVALID);
    MPI_Comm_free(&comm);
    CHECK(were_deleted("gad"));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&tidy));
    CHECK(!MPI_Attr_delete(MPI_COMM_WORLD, own) && !MPI_Comm_free_keyval(&own) && !MPI_Comm_free_keyval(&none));
}

static void datatypes(void) {
    MPI_Datatype copy;
    int key, found;
    char *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, log_type_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, letters + 2);
    MPI_Type_get_attr(MPI_FLOAT, key, &value, &found);
    CHECK(!found);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_delete_attr(MPI_INT, key);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && *value == 'c' && were_deleted("c"));
    MPI_Type_free(&copy);
    CHECK(were_deleted("c"));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&key));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Type_get_attr(MPI_INT, MPI_TAG_UB, &value, &found));
    CHECK(!MPI_Type_free_keyval(&key) && key == MPI_KEYVAL_INVALID);
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Type_set_attr(MPI_INT, key, NULL));
}

static int predefined(int key) {
    int *value, found = 0;
    MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found);
    CHECK(found);
    return found ? *value : 0;
}

static void predefined_attributes(void) {
    int key = MPI_TAG_UB, top = predefined(key), got = -1, added;
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, top, &got, 1, MPI_INT, 1 - rank, top, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(top >= 32767 && got == 1 - rank);
    CHECK(predefined(MPI_HOST) == MPI_PROC_NULL && predefined(MPI_IO) == MPI_ANY_SOURCE);
    CHECK(predefined(MPI_WTIME_IS_GLOBAL) == 0 || predefined(MPI_WTIME_IS_GLOBAL) == 1);
    CHECK(predefined(MPI_APPNUM) == 0 && predefined(MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
    MPI_Add_error_class(&added);
    CHECK(predefined(MPI_LASTUSEDCODE) >= added);
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_delete_attr(MPI_COMM_WORLD, key));
    CHECK_ERROR(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&key));
}

int main(void) {
    start();
    return_errors();
    communicators();
    datatypes();
    predefined_attributes();
    return finish();
}
