// A library for LD_PRELOAD that fails one read, or holds up one read or fsync, in one data folder.
//
// FAULT_DATA names that folder, and no file outside it is touched. FAULT_CONTROL names a folder
// through which shim.rs steers the library:
//
//   armed   the fault to make: "ID CALL NTH OFFSET KEPT PATTERN"
//   fired   `armed` is renamed to this as the fault is made; a held call waits until it is removed
//   reads   while this file exists, each read is added to it as "CALL PATH"

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *data;
static char armed[PATH_MAX], fired[PATH_MAX], reads[PATH_MAX];

// Where this thread's last read was cut short. A read that goes on from there fails.
static __thread int cut_fd = -1;
static __thread off64_t cut_offset;

__attribute__((constructor)) static void start(void) {
    const char *control = getenv("FAULT_CONTROL");
    if (control == NULL) return;
    snprintf(armed, sizeof armed, "%s/armed", control);
    snprintf(fired, sizeof fired, "%s/fired", control);
    snprintf(reads, sizeof reads, "%s/reads", control);
    data = getenv("FAULT_DATA");
}

// The path of an open file within the data folder, or NULL if it lies elsewhere.
static const char *path_in_data(int fd, char whole[PATH_MAX]) {
    if (data == NULL) return NULL;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, whole, PATH_MAX - 1);
    if (length < 0) return NULL;
    whole[length] = '\0';
    size_t prefix = strlen(data);
    return strncmp(whole, data, prefix) == 0 && whole[prefix] == '/' ? whole + prefix + 1 : NULL;
}

static void record(const char *call, const char *path) {
    int fd = open(reads, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0) return;
    dprintf(fd, "%s %s\n", call, path);
    close(fd);
}

// Whether this call is the one that the armed fault names. If so, `kept` gets its KEPT.
static bool fires(const char *call, const char *path, off64_t offset, size_t *kept) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static long counted_id, count;

    int fd = open(armed, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    char text[512] = "", calls[16], pattern[256];
    syscall(SYS_read, fd, text, sizeof text - 1);
    close(fd);
    long id, nth, only_at;
    if (sscanf(text, "%ld %15s %ld %ld %zu %255s", &id, calls, &nth, &only_at, kept, pattern) != 6
        || fnmatch(calls, call, 0) != 0 || fnmatch(pattern, path, FNM_PATHNAME) != 0
        || (only_at >= 0 && only_at != offset))
        return false;

    pthread_mutex_lock(&lock);
    count = id == counted_id ? count + 1 : 1;
    counted_id = id;
    bool is_due = count == nth;
    pthread_mutex_unlock(&lock);
    return is_due && rename(armed, fired) == 0;
}

// Makes the call that the armed fault names wait until the fault is ended.
static void hold(const char *call, const char *path) {
    size_t kept;
    if (path != NULL && fires(call, path, 0, &kept)) {
        while (access(fired, F_OK) == 0) usleep(10000);
    }
}

// As on a real disk, a read that meets the bad spot partway gives the bytes before it.
static ssize_t faulty_read(bool is_positioned, int fd, void *buffer, size_t size, off64_t offset) {
    char whole[PATH_MAX];
    const char *path = path_in_data(fd, whole), *call = is_positioned ? "pread" : "read";
    bool is_cut = false;
    if (path != NULL) {
        if (!is_positioned) offset = lseek64(fd, 0, SEEK_CUR);
        record(call, path);
        hold("slow", path);
        bool is_at_cut = fd == cut_fd && offset == cut_offset;
        size_t kept = 0;
        cut_fd = -1;
        is_cut = is_at_cut || fires(call, path, offset, &kept);
        if (is_cut && kept == 0) {
            errno = EIO;
            return -1;
        }
        if (is_cut && kept < size) size = kept;
    }
    ssize_t got = is_positioned ? syscall(SYS_pread64, fd, buffer, size, offset)
                                : syscall(SYS_read, fd, buffer, size);
    if (is_cut && got >= 0) {
        cut_fd = fd;
        cut_offset = offset + got;
    }
    return got;
}

ssize_t read(int fd, void *buffer, size_t size) {
    return faulty_read(false, fd, buffer, size, 0);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset) {
    return faulty_read(true, fd, buffer, size, offset);
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset) {
    return faulty_read(true, fd, buffer, size, offset);
}

int fsync(int fd) {
    char whole[PATH_MAX];
    hold("fsync", path_in_data(fd, whole));
    return syscall(SYS_fsync, fd);
}
