/* A round of messages among all ranks. Every rank knows the whole list. The model of matching is that a
 * receive takes, from the source that it names or reports, the earliest message left that fits it. */

enum { TAGS = 4, MOST_MESSAGES = 200 };

typedef struct {
    int source, target, tag, is_taken;
    long words;
    uint64_t key;
} Message;

typedef struct {
    Buffer buffer;
    int source, tag; /* as posted */
} Receive;

typedef struct {
    Team *team;
    int count, sends, receives;
    Message list[MOST_MESSAGES];
    const Message *sent[MOST_MESSAGES];
    Buffer send_buffers[MOST_MESSAGES];
    Receive posted[MOST_MESSAGES];
    MPI_Request send_requests[MOST_MESSAGES], receive_requests[MOST_MESSAGES];
} Traffic;

static int fits(const Traffic *traffic, const Message *message, int source, int tag) {
    return message->target == traffic->team->rank && !message->is_taken &&
           (source == MPI_ANY_SOURCE || source == message->source) && (tag == MPI_ANY_TAG || tag == message->tag);
}

static Receive prepare_receive(Traffic *traffic, int source, int tag) {
    long longest = 0;
    for (Message *message = traffic->list; message < traffic->list + traffic->count; message++)
        if (fits(traffic, message, source, tag) && message->words > longest) longest = message->words;
    return (Receive){empty_buffer(&traffic->team->own, longest), source, tag};
}

/* Receives are settled in the order of their posting. */
static void settle(Traffic *traffic, Receive *receive, const MPI_Status *status) {
    Message *message = traffic->list, *end = message + traffic->count;
    require(receive->source == MPI_ANY_SOURCE || receive->source == status->MPI_SOURCE, "receive", "a wrong source", status->MPI_SOURCE);
    while (message < end && !fits(traffic, message, status->MPI_SOURCE, receive->tag)) message++;
    require(message < end, "receive", "a message that nobody sent, from", status->MPI_SOURCE);
    require(message->tag == status->MPI_TAG, "receive", "a message out of order, with tag", status->MPI_TAG);
    int words;
    MPI_Get_elements(status, receive->buffer.shape.type, &words);
    require(words == message->words, "receive", "a wrong count", words);
    verify(&receive->buffer, words, message->key, "receive");
    message->is_taken = 1;
}

/* Posts a receive for each message with some of the tags. Within a tag all name their source or none
 * does, so that no order of arrival can leave one of them unmatched. */
static void post_receives(Traffic *traffic) {
    Team *team = traffic->team;
    int is_posted[TAGS], is_wild[TAGS], backwards = one_in(&team->own, 2);
    for (int tag = 0; tag < TAGS; tag++) is_posted[tag] = one_in(&team->own, 2), is_wild[tag] = one_in(&team->own, 3);
    for (int i = 0; i < traffic->count; i++) {
        Message *message = &traffic->list[backwards ? traffic->count - 1 - i : i];
        if (message->target != team->rank || !is_posted[message->tag]) continue;
        Receive *receive = &traffic->posted[traffic->receives];
        *receive = prepare_receive(traffic, is_wild[message->tag] ? MPI_ANY_SOURCE : message->source, message->tag);
        MPI_Irecv(ARGUMENTS(receive->buffer), receive->source, receive->tag, team->comm, &traffic->receive_requests[traffic->receives++]);
    }
}

static void post_sends(Traffic *traffic) {
    Team *team = traffic->team;
    for (Message *message = traffic->list; message < traffic->list + traffic->count; message++) {
        if (message->source != team->rank) continue;
        MPI_Request *request = &traffic->send_requests[traffic->sends];
        Buffer *buffer = &traffic->send_buffers[traffic->sends];
        traffic->sent[traffic->sends++] = message;
        *buffer = full_buffer(&team->own, message->words, message->key);
        int mode = below(&team->own, 6);
        (mode == 0 ? MPI_Issend : mode == 1 ? MPI_Send_init : MPI_Isend)(ARGUMENTS(*buffer), message->target, message->tag, team->comm, request);
        if (mode == 1) MPI_Start(request);
    }
}

static Traffic *start_traffic(Team *team) {
    Traffic *traffic = calloc(1, sizeof *traffic);
    Chance *shared = &team->shared;
    int is_burst = one_in(shared, 4), bits = is_burst ? 11 : largest_bits;
    int favourite = one_in(shared, 3) ? below(shared, team->size) : -1;
    traffic->team = team;
    traffic->count = 1 + below(shared, is_burst ? MOST_MESSAGES : 24);
    for (Message *message = traffic->list; message < traffic->list + traffic->count; message++) {
        message->source = below(shared, team->size);
        message->target = favourite < 0 ? below(shared, team->size) : favourite;
        message->tag = below(shared, TAGS), message->words = some_words(shared, bits), message->key = draw(shared);
    }
    /* Which goes first is shared: it changes the timing alone. */
    if (one_in(shared, 2)) post_receives(traffic), post_sends(traffic);
    else post_sends(traffic), post_receives(traffic);
    compute(&team->own);
    return traffic;
}

/* Completes requests in one of the many ways, and leaves their statuses in order. */
static void complete(Chance *chance, int count, MPI_Request *requests, MPI_Status *statuses) {
    MPI_Status some[MOST_MESSAGES];
    int indices[MOST_MESSAGES], way = below(chance, 5), done = 0;
    compute(chance);
    if (way == 0) MPI_Waitall(count, requests, statuses);
    else if (way == 1) while (!done) MPI_Testall(count, requests, &done, statuses);
    else if (way == 2) while (count--) MPI_Wait(&requests[count], &statuses[count]);
    else for (int left = count; left > 0; left -= done) {
        if (way == 3) MPI_Waitany(count, requests, indices, some), done = 1;
        else MPI_Waitsome(count, requests, &done, indices, some);
        for (int i = 0; i < done; i++) statuses[indices[i]] = some[i];
    }
}

/* Receives some message like `wanted`, with wildcards and probes at random. */
static void receive_like(Traffic *traffic, const Message *wanted) {
    Team *team = traffic->team;
    int source = one_in(&team->own, 2) ? MPI_ANY_SOURCE : wanted->source, tag = one_in(&team->own, 2) ? MPI_ANY_TAG : wanted->tag;
    Receive receive = prepare_receive(traffic, source, tag);
    MPI_Status status;
    MPI_Message matched;
    int way = below(&team->own, 5), found = 0;
    if (way == 0) MPI_Probe(source, tag, team->comm, &status);
    if (way == 1) while (!found) MPI_Iprobe(source, tag, team->comm, &found, &status);
    if (way < 2) source = status.MPI_SOURCE, tag = status.MPI_TAG;
    if (way == 2) MPI_Mprobe(source, tag, team->comm, &matched, &status), MPI_Mrecv(ARGUMENTS(receive.buffer), &matched, &status);
    else MPI_Recv(ARGUMENTS(receive.buffer), source, tag, team->comm, &status);
    settle(traffic, &receive, &status);
}

static void finish_traffic(Traffic *traffic) {
    Team *team = traffic->team;
    MPI_Status statuses[MOST_MESSAGES];
    complete(&team->own, traffic->receives, traffic->receive_requests, statuses);
    for (int i = 0; i < traffic->receives; i++) settle(traffic, &traffic->posted[i], &statuses[i]);
    for (int i = 0, first = below(&team->own, traffic->count); i < traffic->count; i++) {
        Message *wanted = &traffic->list[(first + i) % traffic->count];
        while (fits(traffic, wanted, MPI_ANY_SOURCE, MPI_ANY_TAG)) receive_like(traffic, wanted);
    }
    complete(&team->own, traffic->sends, traffic->send_requests, statuses);
    for (int i = 0; i < traffic->sends; i++) {
        if (traffic->send_requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&traffic->send_requests[i]);
        verify(&traffic->send_buffers[i], traffic->sent[i]->words, traffic->sent[i]->key, "send");
    }
    free(traffic);
    /* No wildcard of this round may meet a message of the next. */
    MPI_Barrier(team->comm);
}
