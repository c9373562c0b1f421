/* A thread-safe map between small values, for what UCX's own objects have no room for. */
#ifndef UCXRX_FIX_TABLE_H
#define UCXRX_FIX_TABLE_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum { FIX_TABLE_MOST = 48 }; /* bytes in a name, and in a value */

typedef struct {
    size_t name_size, value_size;
    pthread_mutex_t lock;
    void *root;
} fix_table;

#define FIX_TABLE(name_type, value_type) {sizeof(name_type), sizeof(value_type), PTHREAD_MUTEX_INITIALIZER}

/* A name stays until it has been dropped as often as put, with the newest value. Put fails
 * without memory, and the others without the name. Drop's value may be NULL. */
bool fix_table_put(fix_table *table, const void *name, const void *value);
bool fix_table_get(fix_table *table, const void *name, void *value);
bool fix_table_drop(fix_table *table, const void *name, void *value);

#endif
