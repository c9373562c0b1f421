#include "table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char name[FIX_TABLE_MOST], value[FIX_TABLE_MOST];
    unsigned puts;
} entry;

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, FIX_TABLE_MOST);
}

static entry *find(fix_table *table, const void *name)
{
    entry wanted = {0}, **found;

    memcpy(wanted.name, name, table->name_size);
    found = tfind(&wanted, &table->root, compare);
    return found != NULL ? *found : NULL;
}

static entry *add(fix_table *table, const void *name)
{
    entry *e = calloc(1, sizeof(*e));

    if (e == NULL) {
        return NULL;
    }
    memcpy(e->name, name, table->name_size);
    if (tsearch(e, &table->root, compare) == NULL) {
        free(e);
        return NULL;
    }
    return e;
}

bool fix_table_put(fix_table *table, const void *name, const void *value)
{
    entry *e;

    pthread_mutex_lock(&table->lock);
    e = find(table, name) ?: add(table, name);
    if (e != NULL) {
        memcpy(e->value, value, table->value_size);
        e->puts++;
    }
    pthread_mutex_unlock(&table->lock);
    return e != NULL;
}

static bool look_up(fix_table *table, const void *name, void *value, bool drop)
{
    entry *e;
    bool found;

    pthread_mutex_lock(&table->lock);
    e     = find(table, name);
    found = e != NULL;
    if (found && value != NULL) {
        memcpy(value, e->value, table->value_size);
    }
    if (found && drop && --e->puts == 0) {
        tdelete(e, &table->root, compare);
        free(e);
    }
    pthread_mutex_unlock(&table->lock);
    return found;
}

bool fix_table_get(fix_table *table, const void *name, void *value)
{
    return look_up(table, name, value, false);
}

bool fix_table_drop(fix_table *table, const void *name, void *value)
{
    return look_up(table, name, value, true);
}
