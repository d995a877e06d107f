/* The PMI-1 interface, as oxmpi's libpmi provides it. Link with -lpmi.
 *
 * Every function returns PMI_SUCCESS or one of the codes below. PMI_FAIL comes from a second
 * PMI_Init, and from any call but PMI_Initialized before PMI_Init or after PMI_Finalize.
 * Lengths count the closing zero byte. A buffer that is too short gives PMI_ERR_INVALID_LENGTH. */
#ifndef PMI_H_INCLUDED
#define PMI_H_INCLUDED

#ifdef __cplusplus
extern "C" {
#endif

#define PMI_SUCCESS 0
#define PMI_FAIL (-1)
#define PMI_ERR_INIT 1
#define PMI_ERR_NOMEM 2
#define PMI_ERR_INVALID_ARG 3
#define PMI_ERR_INVALID_KEY 4
#define PMI_ERR_INVALID_KEY_LENGTH 5
#define PMI_ERR_INVALID_VAL 6
#define PMI_ERR_INVALID_VAL_LENGTH 7
#define PMI_ERR_INVALID_LENGTH 8
#define PMI_ERR_INVALID_NUM_ARGS 9
#define PMI_ERR_INVALID_ARGS 10
#define PMI_ERR_INVALID_NUM_PARSED 11
#define PMI_ERR_INVALID_KEYVALP 12
#define PMI_ERR_INVALID_SIZE 13
#define PMI_ERR_INVALID_KVS 14

#define PMI_MAX_PORT_NAME 1024

typedef int PMI_BOOL;
#define PMI_TRUE 1
#define PMI_FALSE 0

typedef struct PMI_keyval_t {
    const char *key;
    char *val;
} PMI_keyval_t;

/* Starting and ending. PMI_Abort ends the whole job and does not return. */
int PMI_Init(int *spawned);
int PMI_Initialized(PMI_BOOL *initialized);
int PMI_Finalize(void);
int PMI_Abort(int status, const char message[]);

/* The job. The universe size and the section number are -1 where the launcher gives none. */
int PMI_Get_size(int *size);
int PMI_Get_rank(int *rank);
int PMI_Get_universe_size(int *size);
int PMI_Get_appnum(int *appnum);
int PMI_Get_id(char id[], int length);
int PMI_Get_kvs_domain_id(char id[], int length);
int PMI_Get_id_length_max(int *length);
int PMI_Barrier(void);

/* The ranks on the caller's host. These fail if the launcher does not say where ranks are. */
int PMI_Get_clique_size(int *size);
int PMI_Get_clique_ranks(int ranks[], int length);

/* Key-value spaces. Other ranks see a value after the next barrier; a missing key is PMI_FAIL. */
int PMI_KVS_Get_my_name(char space[], int length);
int PMI_KVS_Get_name_length_max(int *length);
int PMI_KVS_Get_key_length_max(int *length);
int PMI_KVS_Get_value_length_max(int *length);
int PMI_KVS_Put(const char space[], const char key[], const char value[]);
int PMI_KVS_Commit(const char space[]);
int PMI_KVS_Get(const char space[], const char key[], char value[], int length);

/* Any rank of the job that learns a new space's name can use it. Its keys are shorter than the
 * maximum by the length of that name. Destroying it ends its use by the caller. */
int PMI_KVS_Create(char space[], int length);
int PMI_KVS_Destroy(const char space[]);

/* Listing a space. PMI_KVS_Iter_next reads the previous key from `key`; an empty key is the end.
 * These fail under launchers other than oxmpi's. */
int PMI_KVS_Iter_first(const char space[], char key[], int key_length, char value[],
                       int value_length);
int PMI_KVS_Iter_next(const char space[], char key[], int key_length, char value[],
                      int value_length);

/* Starts `count` commands as one new job, whose space holds `preput`. Each list in `args` ends in
 * NULL. `errors` receives one code for each command. */
int PMI_Spawn_multiple(int count, const char *commands[], const char **args[], const int ranks[],
                       const int info_sizes[], const PMI_keyval_t *infos[], int preput_size,
                       const PMI_keyval_t preput[], int errors[]);

/* Names. `port` must have room for PMI_MAX_PORT_NAME bytes in a lookup. */
int PMI_Publish_name(const char service[], const char port[]);
int PMI_Unpublish_name(const char service[]);
int PMI_Lookup_name(const char service[], char port[]);

/* Command-line options that belong to the PMI library. This one has none, so these consume no
 * argument and return an empty list. */
int PMI_Parse_option(int count, char *args[], int *parsed, PMI_keyval_t **list, int *size);
int PMI_Args_to_keyval(int *argc, char *((*argv)[]), PMI_keyval_t **list, int *size);
int PMI_Free_keyvals(PMI_keyval_t list[], int size);

#ifdef __cplusplus
}
#endif

#endif
