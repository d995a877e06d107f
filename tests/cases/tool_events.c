/* ranks: 2. MPI_T events reach the callback that is safe enough, and are counted when none is. */
#include "check.h"

static struct { int calls, data[3], last, source; MPI_Count time; MPI_T_event_instance instance; } seen;
static MPI_Count dropped;
static int freed;

static void on_event(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *elements) {
    CHECK(safety == MPI_T_CB_REQUIRE_THREAD_SAFE);
    seen.calls++;
    seen.instance = instance;
    MPI_T_event_copy(instance, seen.data);
    MPI_T_event_read(instance, *(int *)elements - 1, &seen.last);
    CHECK(MPI_T_event_read(instance, *(int *)elements, &seen.last) == MPI_T_ERR_INVALID_INDEX);
    MPI_T_event_get_timestamp(instance, &seen.time);
    MPI_T_event_get_source(instance, &seen.source);
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *data) {
    dropped += count;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *count) { ++*(int *)count; }

static MPI_T_event_registration listen_for(const char *name, MPI_T_cb_safety safety, int *elements) {
    int index = -1, words = 0;
    MPI_Datatype types[4];
    MPI_Aint places[4];
    MPI_T_enum names;
    MPI_T_event_registration registration;
    *elements = 4;
    CHECK(MPI_T_event_get_index(name, &index) == MPI_SUCCESS);
    MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, elements, &names, NULL, NULL, NULL, NULL);
    MPI_T_enum_get_info(names, &words, NULL, NULL);
    CHECK(words == *elements && types[words - 1] == MPI_INT && places[words - 1] == (words - 1) * (int)sizeof(int));
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    CHECK(MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, elements, on_event) == MPI_SUCCESS);
    return registration;
}

static void has_no_hints(MPI_Info *info) {
    int keys = -1;
    MPI_Info_get_nkeys(*info, &keys);
    CHECK(keys == 0);
    MPI_Info_free(info);
}

int main(void) {
    int provided, sources, three, one;
    MPI_Count ticks, before, after;
    MPI_Info info;
    MPI_Comm copy;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_source_get_num(&sources);
    MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, &ticks, NULL, &info);
    CHECK(sources == 1 && ticks == 1000000000);
    has_no_hints(&info);
    start_threaded(MPI_THREAD_MULTIPLE);

    MPI_T_event_registration made = listen_for("communicator_created", MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, &three);
    MPI_T_source_get_timestamp(0, &before);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_T_source_get_timestamp(0, &after);
    CHECK(seen.calls == 1 && MPI_Comm_fromint(seen.data[0]) == copy && seen.data[1] == rank && seen.last == size);
    CHECK(before <= seen.time && seen.time <= after && seen.source == 0);
    CHECK(MPI_T_event_copy(seen.instance, seen.data) == MPI_T_ERR_INVALID_HANDLE);

    CHECK(MPI_T_event_handle_set_info(made, MPI_INFO_ENV) == MPI_SUCCESS);
    CHECK(MPI_T_event_callback_set_info(made, MPI_T_CB_REQUIRE_NONE, MPI_INFO_ENV) == MPI_SUCCESS);
    MPI_T_event_handle_get_info(made, &info);
    has_no_hints(&info);
    MPI_T_event_callback_get_info(made, MPI_T_CB_REQUIRE_NONE, &info);
    has_no_hints(&info);
    CHECK(MPI_T_event_handle_free(made, &freed, on_free) == MPI_SUCCESS && freed == 1);
    CHECK(MPI_T_event_handle_free(made, &freed, on_free) == MPI_T_ERR_INVALID_HANDLE && freed == 1);

    /* A threaded program's events are too much for this callback. */
    MPI_T_event_registration failed = listen_for("call_failed", MPI_T_CB_REQUIRE_NONE, &one);
    MPI_T_event_set_dropped_handler(failed, on_dropped);
    return_errors();
    for (int i = 0; i < 2; i++) MPI_Comm_size(MPI_COMM_WORLD, NULL);
    CHECK(seen.calls == 1 && dropped == 0);
    MPI_T_event_register_callback(failed, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &one, on_event);
    int code = MPI_Comm_size(MPI_COMM_WORLD, NULL);
    CHECK(seen.calls == 2 && dropped == 2 && seen.last == code);

    listen_for("communicator_freed", MPI_T_CB_REQUIRE_THREAD_SAFE, &three);
    int number = MPI_Comm_toint(copy);
    MPI_Comm_free(&copy);
    CHECK(seen.calls == 3 && seen.data[0] == number);
    MPI_T_finalize();
    MPI_Comm_size(MPI_COMM_WORLD, NULL);
    CHECK(seen.calls == 3);
    return finish();
}
