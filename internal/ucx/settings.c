/* A list of settings is "NAME\0value\0" for each, and then an empty name. */
#include "ucx.h"

#include <stdio.h>
#include <string.h>
#include <ucs/config/parser.h>
#include <uct/api/uct.h>

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

/* Loading the transports' modules registers their settings. */
void rx_load_modules(void)
{
    OWN_LOG;
    uct_component_h *components;
    unsigned count;

    if (uct_query_components(&components, &count) == UCS_OK) {
        uct_release_component_list(components);
    }
}

/* Finds the field that name means. A table's fields answer to its own prefix
 * and to the prefix of any table that includes it; own gets the first. */
static const ucs_config_field_t *find(const ucs_config_field_t *field, const char *prefix,
                                      const char *name, const char **own)
{
    size_t skip = strlen(prefix);

    for (; field != NULL && field->name != NULL; field++) {
        if (field->parser.read == ucs_config_sscanf_table) {
            const char *inner = field->name;
            const ucs_config_field_t *found;

            if ((found = find(field->parser.arg, field->name, name, &inner)) != NULL ||
                (found = find(field->parser.arg, prefix, name, &inner)) != NULL) {
                *own = inner;
                return found;
            }
        } else if (field->offset != UCS_CONFIG_DEPRECATED_FIELD_OFFSET &&
                   strncmp(name, prefix, skip) == 0 && strcmp(name + skip, field->name) == 0) {
            return field;
        }
    }
    return NULL;
}

/* UCX ignores a transport's setting whose name or value is wrong, so we check
 * both. Spelled gets the name that this version's ucp_config_modify knows. */
ucs_status_t rx_setting_check(const char *name, const char *value, char *spelled, size_t size)
{
    OWN_LOG;
    ucs_config_global_list_entry_t *entry;
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    if (minor != UCP_API_MINOR) { /* the tables' layout changes between releases */
        snprintf(spelled, size, "%s", minor < 17 && strncmp(name, "TCP_", 4) == 0 ? name + 4 : name);
        return name[0] != '\0' ? UCS_OK : UCS_ERR_NO_ELEM;
    }
    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        const char *own                 = "";
        const ucs_config_field_t *field = find(entry->table, entry->prefix ?: "", name, &own);
        uint64_t parsed[128]            = {0};

        if (field == NULL) {
            continue;
        }
        if (field->parser.read(value, parsed, field->parser.arg) != 1) {
            field->parser.help(spelled, size, field->parser.arg);
            return UCS_ERR_INVALID_PARAM;
        }
        field->parser.release(parsed, field->parser.arg);
        if (minor >= 17) {
            snprintf(spelled, size, "%s", name);
        } else {
            snprintf(spelled, size, "%s%s", own, field->name);
        }
        return UCS_OK;
    }
    return UCS_ERR_NO_ELEM;
}

static ucs_status_t read_setting(void *config, const char *settings, const char *name, char *value, size_t size)
{
    for (const char *s = settings; *s != '\0'; s = after(after(s))) {
        uct_config_modify(config, s, after(s)); /* most are for other transports */
    }
    return uct_config_get(config, name, value, size);
}

static ucs_status_t domain_setting(uct_component_h component, const char *transport,
                                   const char *settings, const char *name, char *value, size_t size)
{
    uct_md_config_t *md_config;
    uct_iface_config_t *config;
    ucs_status_t status;
    uct_md_h md;

    if ((status = uct_md_config_read(component, NULL, NULL, &md_config)) != UCS_OK) {
        return status;
    }
    if (read_setting(md_config, settings, name, value, size) == UCS_OK) {
        uct_config_release(md_config);
        return UCS_OK;
    }
    status = uct_md_open(component, transport, md_config, &md);
    uct_config_release(md_config);
    if (status != UCS_OK) {
        return status;
    }
    if ((status = uct_md_iface_config_read(md, transport, NULL, NULL, &config)) == UCS_OK) {
        status = read_setting(config, settings, name, value, size);
        uct_config_release(config);
    }
    uct_md_close(md);
    return status;
}

/* Gives a setting's value as a transport will see it, whether it comes from
 * settings, the environment, a file or UCX's default. */
ucs_status_t rx_transport_setting(const char *transport, const char *settings, const char *name,
                                  char *value, size_t size)
{
    OWN_LOG;
    ucs_status_t status = UCS_ERR_NO_ELEM;
    uct_component_h *components;
    unsigned count;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return status;
    }
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};

        if (uct_component_query(components[i], &attr) == UCS_OK && strcmp(attr.name, transport) == 0) {
            status = domain_setting(components[i], transport, settings, name, value, size);
        }
    }
    uct_release_component_list(components);
    return status;
}

/* Gives "UCX_NAME=value" lines, as the environment and UCX's files have them. The caller frees the text. */
char *rx_describe_settings(void)
{
    OWN_LOG;
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    ucp_config_t *config;

    if (stream == NULL) {
        return NULL;
    }
    if (ucp_config_read(NULL, NULL, &config) == UCS_OK) {
        ucp_config_print(config, stream, "", UCS_CONFIG_PRINT_CONFIG);
        ucp_config_release(config);
    }
    fclose(stream);
    return text;
}

ucs_status_t rx_context_create(const char *settings, fix_view devices, bool rma, ucp_context_h *context, rx_log *log)
{
    CAPTURE_LOG(log);
    ucp_params_t params = {
        .field_mask        = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features          = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP | UCP_FEATURE_AM | (rma ? UCP_FEATURE_RMA : 0) |
                             UCP_FEATURE_STREAM, /* for lent.c */
        .mt_workers_shared = 1,
    };
    ucp_config_t *config;
    ucs_status_t status;

    if ((status = ucp_config_read(NULL, NULL, &config)) == UCS_OK) {
        for (const char *s = settings; *s != '\0' && status == UCS_OK; s = after(after(s))) {
            if ((status = ucp_config_modify(config, s, after(s))) != UCS_OK) {
                snprintf(log->text, sizeof(log->text), "%s was refused; some settings work only in the environment", s);
            }
        }
        if (status == UCS_OK) {
            status = fix_context_create(&devices, &params, config, context);
        }
        ucp_config_release(config);
    }
    return status;
}

void rx_context_destroy(ucp_context_h context)
{
    OWN_LOG;

    ucp_cleanup(context);
}
