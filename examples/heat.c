/* Heat flow in a square plate whose edges are held at zero.
 *
 *     cargo xtask run -n 4 examples/heat.c [POINTS [STEPS]]
 *
 * The ranks split a POINTS x POINTS grid into blocks, and before each explicit time step they swap
 * the cells on their borders. The plate starts as a sine wave, which only fades, so the answer is
 * known exactly and the program checks it. */
#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double PI = 3.14159265358979323846;
static const double RATE = 0.2; /* time step / spacing squared; stable up to 0.25 */

/* One rank's share of the grid. Its arrays have a ring of ghost cells around rows x columns. */
struct block {
    MPI_Comm grid;
    MPI_Datatype column;
    int first_row, rows, first_column, columns;
    int up, down, left, right; /* MPI_PROC_NULL at the plate's edge, where the ghosts stay zero */
};

static size_t at(const struct block *b, int row, int column) {
    return (size_t)row * (b->columns + 2) + column;
}

static void share(int points, int parts, int part, int *first, int *count) {
    *first = (int)((long long)points * part / parts);
    *count = (int)((long long)points * (part + 1) / parts) - *first;
}

static struct block split_plate(int points, const int dims[2]) {
    struct block b;
    int periodic[2] = {0, 0}, place[2], rank;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periodic, 1, &b.grid);
    MPI_Comm_rank(b.grid, &rank);
    MPI_Cart_coords(b.grid, rank, 2, place);
    MPI_Cart_shift(b.grid, 0, 1, &b.up, &b.down);
    MPI_Cart_shift(b.grid, 1, 1, &b.left, &b.right);
    share(points, dims[0], place[0], &b.first_row, &b.rows);
    share(points, dims[1], place[1], &b.first_column, &b.columns);
    MPI_Type_vector(b.rows, 1, b.columns + 2, MPI_DOUBLE, &b.column);
    MPI_Type_commit(&b.column);
    return b;
}

static void exchange_borders(const struct block *b, double *u) {
    const struct { int peer, count; MPI_Datatype type; size_t border, ghost; } sides[4] = {
        {b->up, b->columns, MPI_DOUBLE, at(b, 1, 1), at(b, 0, 1)},
        {b->down, b->columns, MPI_DOUBLE, at(b, b->rows, 1), at(b, b->rows + 1, 1)},
        {b->left, 1, b->column, at(b, 1, 1), at(b, 1, 0)},
        {b->right, 1, b->column, at(b, 1, b->columns), at(b, 1, b->columns + 1)},
    };
    MPI_Request requests[8];
    for (int i = 0; i < 4; i++)
        MPI_Irecv(u + sides[i].ghost, sides[i].count, sides[i].type, sides[i].peer, 0, b->grid, &requests[i]);
    for (int i = 0; i < 4; i++)
        MPI_Isend(u + sides[i].border, sides[i].count, sides[i].type, sides[i].peer, 0, b->grid, &requests[4 + i]);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
}

static void advance(const struct block *b, const double *u, double *next) {
    for (int r = 1; r <= b->rows; r++)
        for (int c = 1; c <= b->columns; c++) {
            double around = u[at(b, r - 1, c)] + u[at(b, r + 1, c)] + u[at(b, r, c - 1)] + u[at(b, r, c + 1)];
            next[at(b, r, c)] = u[at(b, r, c)] + RATE * (around - 4 * u[at(b, r, c)]);
        }
}

static double wave(const struct block *b, int row, int column, double spacing) {
    return sin(PI * (b->first_row + row) * spacing) * sin(2 * PI * (b->first_column + column) * spacing);
}

/* The largest distance, on any rank, between u and the starting wave scaled by `height`. */
static double distance(const struct block *b, const double *u, double spacing, double height) {
    double worst = 0;
    for (int r = 1; r <= b->rows; r++)
        for (int c = 1; c <= b->columns; c++) {
            double error = fabs(u[at(b, r, c)] - height * wave(b, r, c, spacing));
            worst = isnan(error) ? INFINITY : fmax(worst, error);
        }
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, b->grid);
    return worst;
}

/* The number in `text` if it is from 1 to a billion, or else 0. */
static int positive(const char *text) {
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    return errno || *end || value < 1 || value > 1000000000 ? 0 : (int)value;
}

int main(int argc, char **argv) {
    int rank, size, dims[2] = {0, 0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, dims);

    /* dims[0] is the longer side, and every rank needs a cell. */
    int points = argc > 1 ? positive(argv[1]) : dims[0] > 256 ? dims[0] : 256;
    int steps = argc > 2 ? positive(argv[2]) : 2000;
    if (argc > 3 || points < dims[0] || steps == 0) {
        if (rank == 0)
            fprintf(stderr, "usage: heat [POINTS [STEPS]], with POINTS at least %d and STEPS at least 1\n", dims[0]);
        MPI_Finalize();
        return 2;
    }

    struct block b = split_plate(points, dims);
    double spacing = 1.0 / (points + 1);
    double *u = calloc(at(&b, b.rows + 2, 0), sizeof *u);
    double *next = calloc(at(&b, b.rows + 2, 0), sizeof *next);
    if (!u || !next) {
        fprintf(stderr, "heat: no memory for a block of %d x %d points\n", b.rows, b.columns);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int r = 1; r <= b.rows; r++)
        for (int c = 1; c <= b.columns; c++)
            u[at(&b, r, c)] = wave(&b, r, c, spacing);

    double start = MPI_Wtime();
    for (int step = 0; step < steps; step++) {
        exchange_borders(&b, u);
        advance(&b, u, next);
        double *previous = u;
        u = next;
        next = previous;
    }
    double seconds = MPI_Wtime() - start;

    /* The wave is an eigenvector of the scheme: each step scales it by `fade`, so only rounding
     * may differ. The heat equation itself differs by the grid's error, of order spacing squared. */
    double fade = 1 - 4 * RATE * (pow(sin(PI * spacing / 2), 2) + pow(sin(PI * spacing), 2));
    double rounding = distance(&b, u, spacing, pow(fade, steps));
    double error = distance(&b, u, spacing, exp(-5 * PI * PI * RATE * spacing * spacing * steps));
    int right = rounding < 1e-14 + 1e-15 * steps && error < 10 * spacing * spacing;
    if (rank == 0) {
        printf("%d x %d points on %d x %d ranks, %d steps in %.3f s\n", points, points, dims[0], dims[1], steps, seconds);
        printf("largest error: %.1e from the scheme's exact solution, %.1e from the equation's\n", rounding, error);
        puts(right ? "ok" : "wrong answer");
    }

    free(u);
    free(next);
    MPI_Type_free(&b.column);
    MPI_Comm_free(&b.grid);
    MPI_Finalize();
    return !right;
}
