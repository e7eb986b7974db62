/* Passes each call to `npusim exec`, and lends it this process's memory until the call returns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* As in channel.py. */
enum { RETURN, READ, WRITE, MEASURE, ALLOCATE, RELEASE };

static int channel = -1;
static const char *absence = "this program uses a simulated NPU; run it with `npusim exec PROGRAM`";
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
/* Bytes pass through here, so that a wild pointer faults as it would in the vendor's library. */
static char staging[1 << 16];

static void fail(const char *cause) {
    fprintf(stderr, "npusim: %s\n", cause);
    fflush(NULL);
    _exit(1);
}

static void disconnect(void) {
    close(channel);
    channel = -1;
    absence = "a forked process cannot use the simulated NPU";
}

/* Before the program's own static initialisers, which may make calls. */
__attribute__((constructor)) static void attach(void) {
    const char *number = getenv("NPUSIM_CHANNEL_1");
    if (number && fcntl(atoi(number), F_SETFD, FD_CLOEXEC) == 0) {
        channel = atoi(number);
        unsetenv("NPUSIM_CHANNEL_1");
        pthread_atfork(NULL, NULL, disconnect);
    }
}

static void transfer(const void *data, uint64_t size, int is_sent) {
    for (char *next = (char *)data; size;) {
        size_t part = size < sizeof staging ? size : sizeof staging;
        ssize_t done = is_sent ? send(channel, memcpy(staging, next, part), part, MSG_NOSIGNAL)
                               : recv(channel, staging, part, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) fail("the simulator has stopped");
        if (!is_sent) memcpy(next, staging, (size_t)done);
        next += done;
        size -= (uint64_t)done;
    }
}

uint64_t npusim_call(const char *name, void *caller, const uint64_t *words, uint64_t count) {
    if (channel < 0) fail(absence);
    Dl_info place;
    if (!dladdr(caller, &place) || !place.dli_fname) place = (Dl_info){.dli_fname = ""};
    uint64_t head[] = {count, strlen(name), strlen(place.dli_fname), (uintptr_t)caller,
                       (uintptr_t)place.dli_fbase};
    pthread_mutex_lock(&turn);
    transfer(head, sizeof head, 1);
    transfer(words, count * sizeof *words, 1);
    transfer(name, head[1], 1);
    transfer(place.dli_fname, head[2], 1);
    for (;;) {
        uint64_t order[3], answer;
        transfer(order, sizeof order, 0);
        void *data = (void *)(uintptr_t)order[1];
        switch (order[0]) {
        case READ:
        case WRITE:
            transfer(data, order[2], order[0] == READ);
            break;
        case MEASURE:
            answer = strnlen(data, order[2]);
            transfer(&answer, sizeof answer, 1);
            break;
        case ALLOCATE:
            answer = posix_memalign(&data, 64, order[2]) ? 0 : (uintptr_t)data;
            transfer(&answer, sizeof answer, 1);
            break;
        case RELEASE:
            free(data);
            break;
        default:
            pthread_mutex_unlock(&turn);
            return order[1];
        }
    }
}

/* Programs call these two for every element, so they make no round trip. */
typedef union {
    float value;
    uint32_t bits;
} Single;

float aclFloat16ToFloat(uint16_t value) {
    Single result = {.bits = (value & 0x7FFFu) << 13};
    if ((value & 0x7C00) == 0x7C00) result.bits |= 0x7F800000;
    else result.value *= 0x1p112f;
    result.bits |= (value & 0x8000u) << 16;
    return result.value;
}

uint16_t aclFloatToFloat16(float value) {
    Single given = {.value = value};
    uint32_t sign = given.bits >> 16 & 0x8000;
    given.bits &= 0x7FFFFFFF;
    if (given.value != given.value) return sign | 0x7E00;
    if (given.value >= 65520.0f) return sign | 0x7C00;
    if (given.value < 0x1p-14f) {
        /* Floats from 0.5 to 1 lie as far apart as subnormal halves do, so this sum rounds it. */
        given.value += 0.5f;
        return sign | (given.bits - 0x3F000000);
    }
    /* The exponent's bias falls by 112, and 13 bits are rounded off to the nearest even. */
    return sign | (given.bits - (112u << 23) + 0xFFF + (given.bits >> 13 & 1)) >> 13;
}
