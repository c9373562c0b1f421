/* Points the slots through which UCX's libraries call a function at a wrapper,
 * as the loader would for a preloaded library, but for UCX alone.
 *
 * A static UCX has no such slots. One linked with -Bsymbolic-functions has none for
 * the calls that stay within one of its libraries. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const fix_import *imports;
    unsigned bound; /* has a bit for each import whose slot has been found */
    bool failed;    /* a slot could not be written */
} search;

typedef struct {
    uintptr_t base;
    uintptr_t sealed_from, sealed_to; /* pages that the loader made read-only */
    const ElfW(Sym) *symbols;
    const char *names;
} library;

static bool bind_slot(const library *lib, void **slot, void *wrapper)
{
    size_t page_size = getpagesize();
    uintptr_t page   = (uintptr_t)slot & -page_size;

    if (mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    __atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
    if (page >= lib->sealed_from && page + page_size <= lib->sealed_to) {
        mprotect((void *)page, page_size, PROT_READ);
    }
    return true;
}

static void bind_imports(search *s, const library *lib, const ElfW(Rela) *table, size_t size)
{
    for (size_t i = 0; i < size / sizeof(*table); i++) {
        const char *name = lib->names + lib->symbols[ELF64_R_SYM(table[i].r_info)].st_name;

        for (unsigned n = 0; s->imports[n].name != NULL; n++) {
            if (strcmp(name, s->imports[n].name) == 0) {
                s->bound |= 1u << n;
                s->failed |= !bind_slot(lib, (void **)(lib->base + table[i].r_offset), s->imports[n].wrapper);
            }
        }
    }
}

static int visit(struct dl_phdr_info *info, size_t size, void *s)
{
    const char *file      = basename(info->dlpi_name);
    library lib           = {.base = info->dlpi_addr};
    uintptr_t tag[DT_NUM] = {0};

    if (strncmp(file, "libucs.", 7) != 0 && strncmp(file, "libucp.", 7) != 0 && strncmp(file, "libuct", 6) != 0) {
        return 0;
    }
    for (const ElfW(Phdr) *h = info->dlpi_phdr; h < info->dlpi_phdr + info->dlpi_phnum; h++) {
        if (h->p_type == PT_GNU_RELRO) {
            lib.sealed_from = (lib.base + h->p_vaddr) & -(uintptr_t)getpagesize();
            lib.sealed_to   = lib.base + h->p_vaddr + h->p_memsz;
        } else if (h->p_type == PT_DYNAMIC) {
            for (const ElfW(Dyn) *d = (void *)(lib.base + h->p_vaddr); d->d_tag != DT_NULL; d++) {
                if (d->d_tag > 0 && d->d_tag < DT_NUM) {
                    tag[d->d_tag] = d->d_un.d_ptr;
                }
            }
        }
    }
    /* Some loaders leave these addresses relative to the library. */
    uintptr_t shift = tag[DT_SYMTAB] < lib.base ? lib.base : 0;

    lib.symbols = (void *)(shift + tag[DT_SYMTAB]);
    lib.names   = (void *)(shift + tag[DT_STRTAB]);
    bind_imports(s, &lib, (void *)(shift + tag[DT_JMPREL]), tag[DT_PLTRELSZ]);
    bind_imports(s, &lib, (void *)(shift + tag[DT_RELA]), tag[DT_RELASZ]);
    return 0;
}

static bool find_original(void *library, const fix_import *import)
{
    void *address;

    if (import->original == NULL) {
        return true;
    }
    address = dlsym(library, import->name);
    memcpy(import->original, &address, sizeof(address));
    return address != NULL;
}

bool fix_rebind_in(void *library, const fix_import *imports)
{
    search s       = {.imports = imports};
    unsigned count = 0;

    for (; imports[count].name != NULL; count++) {
        if (!find_original(library, &imports[count])) {
            return false;
        }
    }
    dl_iterate_phdr(visit, &s);
    return !s.failed && s.bound == (1u << count) - 1;
}

bool fix_rebind(const fix_import *imports)
{
    return fix_rebind_in(RTLD_DEFAULT, imports);
}

bool fix_is_loaded(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);

    return handle != NULL && dlclose(handle) == 0;
}
