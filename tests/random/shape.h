/* Buffers under random datatypes. The model of a datatype is the list of places where its words lie. */

typedef struct {
    MPI_Datatype type;
    long words, span; /* its data, and the memory from place 0 that holds it */
    long *places;
} Shape;

static Shape shape_of(Chance *chance, long words, int depth);

static Shape blank_shape(long words) { return (Shape){.words = words, .places = malloc(words * sizeof(long) + 1)}; }

static void free_shape(Shape *shape) {
    MPI_Type_free(&shape->type);
    free(shape->places);
}

/* Lays a copy of `part` at `start`, as the words of `whole` from `first` on. */
static void lay(Shape *whole, long first, const Shape *part, long start) {
    for (long i = 0; i < part->words; i++) whole->places[first + i] = start + part->places[i];
    if (whole->span < start + part->span) whole->span = start + part->span;
}

static Shape contiguous_shape(long words) {
    Shape shape = blank_shape(words);
    for (long i = 0; i < words; i++) shape.places[i] = i;
    shape.span = words;
    MPI_Type_contiguous(words, MPI_UINT32_T, &shape.type);
    return shape;
}

static Shape indexed_shape(Chance *chance, long words) {
    Shape shape = blank_shape(words);
    int *lengths = malloc(4 * words), *starts = malloc(4 * words), blocks = 0;
    long longest = 1 + some_words(chance, 12);
    for (long done = 0; done < words; blocks++) {
        long length = 1 + below(chance, longest < words - done ? longest : words - done);
        starts[blocks] = shape.span += below(chance, 4), lengths[blocks] = length;
        while (length--) shape.places[done++] = shape.span++;
    }
    MPI_Type_indexed(blocks, lengths, starts, MPI_UINT32_T, &shape.type);
    free(lengths), free(starts);
    return shape;
}

/* Copies of one part, forwards or backwards, and then the words that are left over. */
static Shape repeated_shape(Chance *chance, long words, int depth) {
    Shape shape = blank_shape(words);
    long each = 1 + some_words(chance, 10) % words, copies = words / each;
    Shape part = shape_of(chance, each, depth - 1), rest = shape_of(chance, words % each, depth - 1);
    long stride = part.span + below(chance, 5), rest_start = copies * stride, start = 0;
    if (one_in(chance, 4)) start = (copies - 1) * stride, stride = -stride;
    for (long i = 0; i < copies; i++) lay(&shape, i * each, &part, start + i * stride);
    lay(&shape, copies * each, &rest, rest_start);
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, rest.type};
    MPI_Type_create_hvector(copies, 1, 4 * stride, part.type, &parts[0]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){4 * start, 4 * rest_start}, parts, &shape.type);
    MPI_Type_free(&parts[0]);
    free_shape(&part), free_shape(&rest);
    return shape;
}

static Shape shape_of(Chance *chance, long words, int depth) {
    int kind = words == 0 || depth == 0 ? 0 : below(chance, 4);
    return kind < 2 ? contiguous_shape(words) : kind == 2 ? indexed_shape(chance, words) : repeated_shape(chance, words, depth);
}

/* Memory for one element of a shape, with a guard on both sides and in every gap. */
typedef struct {
    Shape shape;
    uint32_t *memory, *base;
} Buffer;

enum { MARGIN = 24 };
static const uint32_t GUARD = 0xa5a5a5a5;

static Buffer empty_buffer(Chance *chance, long words) {
    Buffer buffer = {shape_of(chance, words, 3)};
    long length = 4 * (buffer.shape.span + 2 * MARGIN);
    MPI_Type_commit(&buffer.shape.type);
    buffer.memory = memset(malloc(length), GUARD & 0xff, length);
    buffer.base = buffer.memory + MARGIN - below(chance, 16);
    return buffer;
}

static Buffer full_buffer(Chance *chance, long words, uint64_t key) {
    Buffer buffer = empty_buffer(chance, words);
    for (long i = 0; i < words; i++) buffer.base[buffer.shape.places[i]] = word_of(key, i);
    return buffer;
}

/* Requires the first `words` words to be those of `key` and all else to be untouched, then frees the buffer. */
static void verify(Buffer *buffer, long words, uint64_t key, const char *what) {
    for (long i = 0; i < words; i++) {
        uint32_t *word = &buffer->base[buffer->shape.places[i]];
        require(*word == word_of(key, i), what, "a wrong word", i);
        *word = GUARD;
    }
    for (long i = 0; i < buffer->shape.span + 2 * MARGIN; i++)
        require(buffer->memory[i] == GUARD, what, "a word outside the data was written", i);
    free_shape(&buffer->shape);
    free(buffer->memory);
}

/* A buffer as the three arguments of a call. */
#define ARGUMENTS(buffer) (buffer).base, 1, (buffer).shape.type
