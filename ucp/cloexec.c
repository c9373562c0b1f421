/* UCX opens descriptors without close-on-exec, also on its own thread. A child
 * from os/exec would keep its sockets open: peers would miss this process's
 * death, and its ports would stay bound. Marking them afterwards races with the
 * fork, so UCX's imports of those calls are bound to wrappers that add the
 * flag. No other library is touched. */
#define _GNU_SOURCE
#include "ucx.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int wrap_socket(int domain, int type, int protocol)
{
    return socket(domain, type | SOCK_CLOEXEC, protocol);
}

static int wrap_accept(int fd, struct sockaddr *address, socklen_t *length)
{
    return accept4(fd, address, length, SOCK_CLOEXEC);
}

static int wrap_epoll_create(int size)
{
    return epoll_create1(EPOLL_CLOEXEC);
}

static int wrap_pipe(int fds[2])
{
    return pipe2(fds, O_CLOEXEC);
}

static int wrap_timerfd_create(int clock, int flags)
{
    return timerfd_create(clock, flags | TFD_CLOEXEC);
}

static int wrap_open(const char *path, int flags, ...)
{
    mode_t mode = 0;
    va_list args;

    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
        va_start(args, flags);
        mode = va_arg(args, mode_t);
        va_end(args);
    }
    return open(path, flags | O_CLOEXEC, mode);
}

static const struct {
    const char *name;
    void *wrapper;
} wrappers[] = {
    {"socket", wrap_socket}, {"accept", wrap_accept}, {"epoll_create", wrap_epoll_create},
    {"pipe", wrap_pipe},     {"open", wrap_open},     {"timerfd_create", wrap_timerfd_create},
};

typedef struct {
    uintptr_t base;
    uintptr_t sealed_from, sealed_to; /* pages that the loader made read-only */
    const ElfW(Sym) *symbols;
    const char *names;
} library;

static void bind_slot(const library *lib, void **slot, void *wrapper)
{
    size_t page_size = getpagesize();
    uintptr_t page   = (uintptr_t)slot & -page_size;

    if (*slot == wrapper || mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) {
        return;
    }
    __atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
    if (page >= lib->sealed_from && page + page_size <= lib->sealed_to) {
        mprotect((void *)page, page_size, PROT_READ);
    }
}

static void bind_imports(const library *lib, const ElfW(Rela) *table, size_t size)
{
    for (size_t i = 0; i < size / sizeof(*table); i++) {
        const char *name = lib->names + lib->symbols[ELF64_R_SYM(table[i].r_info)].st_name;

        for (size_t j = 0; j < sizeof(wrappers) / sizeof(*wrappers); j++) {
            if (strcmp(name, wrappers[j].name) == 0) {
                bind_slot(lib, (void **)(lib->base + table[i].r_offset), wrappers[j].wrapper);
            }
        }
    }
}

static int visit(struct dl_phdr_info *info, size_t size, void *unused)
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
    bind_imports(&lib, (void *)(shift + tag[DT_JMPREL]), tag[DT_PLTRELSZ]);
    bind_imports(&lib, (void *)(shift + tag[DT_RELA]), tag[DT_RELASZ]);
    return 0;
}

void rx_cloexec_install(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    dl_iterate_phdr(visit, NULL);
    pthread_mutex_unlock(&lock);
}
