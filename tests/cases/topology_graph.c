/* ranks: 4. Graphs and distributed graphs: queries, weights, parallel edges and neighbourhood collectives. */
#include "collective_forms.h"

/* Rank 0 is the centre of a star of three; rank 3 is left out. */
static void star(void) {
    int index[3] = {2, 3, 4}, edges[4] = {1, 2, 0, 0}, got[4] = {-1, -1, -1, -1}, more[4], n, m;
    MPI_Comm graph;
    MPI_Graph_map(MPI_COMM_WORLD, 3, index, edges, &n);
    CHECK(n == (rank < 3 ? rank : MPI_UNDEFINED));
    MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &graph);
    CHECK((graph == MPI_COMM_NULL) == (rank == 3));
    if (rank == 3) return;
    MPI_Topo_test(graph, &n);
    CHECK(n == MPI_GRAPH);
    MPI_Graphdims_get(graph, &n, &m);
    CHECK(n == 3 && m == 4);
    MPI_Graph_neighbors_count(graph, 0, &n);
    MPI_Graph_neighbors(graph, 0, 1, got);
    CHECK(n == 2 && got[0] == 1 && got[1] == -1);
    MPI_Graph_get(graph, 3, 4, got, more);
    CHECK(!memcmp(got, index, sizeof index) && !memcmp(more, edges, sizeof edges));
    for (form = 0; form < FORMS; form++) {
        int in[2] = {-1, -1}, one[2] = {1, 1}, at[2] = {1, 0};
        RUN(Neighbor_allgatherv, neighbor_allgatherv, &rank, 1, MPI_INT, in, one, at, MPI_INT, graph);
        CHECK(rank ? in[0] == -1 && in[1] == 0 : in[0] == 2 && in[1] == 1);
    }
    CHECK_ERROR(MPI_ERR_RANK, MPI_Graph_neighbors_count(graph, 3, &n));
    MPI_Comm_free(&graph);
}

/* Each rank has two edges to the next, whose weights are 10 * rank and one more. */
static void use_ring(MPI_Comm ring, int has_weights) {
    int before = (rank + 3) % 4, next = (rank + 1) % 4, kind, in_degree, out_degree, weighted;
    int from[2], to[2], from_weights[2] = {-1, -1}, to_weights[2] = {-1, -1};
    MPI_Topo_test(ring, &kind);
    MPI_Dist_graph_neighbors_count(ring, &in_degree, &out_degree, &weighted);
    CHECK(kind == MPI_DIST_GRAPH && in_degree == 2 && out_degree == 2 && weighted == has_weights);
    MPI_Dist_graph_neighbors(ring, 2, from, from_weights, 2, to, to_weights);
    for (int e = 0; e < 2; e++) {
        CHECK(from[e] == before && to[e] == next);
        CHECK(from_weights[e] == (has_weights ? 10 * before + e : -1) && to_weights[e] == (has_weights ? 10 * rank + e : -1));
    }
    for (form = 0; form < FORMS; form++) {
        int out[2] = {rank, -rank}, in[2] = {99, 99};
        MPI_Count one[2] = {1, 1};
        MPI_Aint straight[2] = {0, 1}, crossed[2] = {1, 0};
        RUN(Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, ring);
        CHECK(in[0] == before && in[1] == -before);
        RUN_C(Neighbor_alltoallv, neighbor_alltoallv, out, one, straight, MPI_INT, in, one, crossed, MPI_INT, ring);
        CHECK(in[1] == before && in[0] == -before);
    }
    MPI_Comm_free(&ring);
}

int main(void) {
    start();
    return_errors();
    star();

    MPI_Comm world = MPI_COMM_WORLD, ring;
    int before = (rank + 3) % 4, next = (rank + 1) % 4, from[2] = {before, before}, to[2] = {next, next};
    int from_weights[2] = {10 * before, 10 * before + 1}, to_weights[2] = {10 * rank, 10 * rank + 1};
    MPI_Dist_graph_create_adjacent(world, 2, from, from_weights, 2, to, to_weights, MPI_INFO_NULL, 0, &ring);
    use_ring(ring, 1);
    MPI_Dist_graph_create(world, 1, &rank, (int[]){2}, to, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring);
    use_ring(ring, 0);
    int sources[4] = {0, 1, 2, 3}, degrees[4] = {2, 2, 2, 2}, ends[8] = {1, 1, 2, 2, 3, 3, 0, 0};
    int weights[8] = {0, 1, 10, 11, 20, 21, 30, 31};
    MPI_Dist_graph_create(world, rank == 2 ? 4 : 0, sources, degrees, ends, rank == 2 ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &ring);
    use_ring(ring, 1);

    CHECK_ERROR(MPI_ERR_ARG, MPI_Graph_create(world, 5, ends, ends, 0, &ring));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Graph_create(world, 2, degrees, (int[]){0, 2}, 0, &ring));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Dist_graph_create(world, 1, &size, degrees, to, weights, MPI_INFO_NULL, 0, &ring));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Dist_graph_create(world, 1, &rank, degrees, to, (int[]){1, -1}, MPI_INFO_NULL, 0, &ring));
    return finish();
}
