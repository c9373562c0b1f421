/* Every contender writes and reads its messages with this code, so that the work is the same in each. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PATTERN_STEP 0x9e3779b97f4a7c15 /* odd, so that no word repeats within a message */

static inline void pattern_fill(unsigned char *p, size_t size, uint64_t word)
{
    for (; size >= 8; p += 8, size -= 8, word += PATTERN_STEP) {
        memcpy(p, &word, 8);
    }
    memcpy(p, &(uint64_t){word}, size);
}

/* The loop has no early exit, so that the compiler can vectorize it. */
static inline bool pattern_holds(const unsigned char *p, size_t size, uint64_t word)
{
    uint64_t got, wrong = 0;

    for (; size >= 8; p += 8, size -= 8, word += PATTERN_STEP) {
        memcpy(&got, p, 8);
        wrong |= got ^ word;
    }
    return wrong == 0 && memcmp(p, &(uint64_t){word}, size) == 0;
}
