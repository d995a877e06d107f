/* A PMI library that has only two functions. */
int PMI_Init(int *spawned) { return *spawned = 0; }

int PMI_Get_rank(int *rank) {
    *rank = 41;
    return 0;
}
