#include "import/tensorflow/checksum.h"

#include <pthread.h>

#define CASTAGNOLI_POLYNOMIAL 0x82f63b78U
#define MASK_ADDEND 0xa282ead8U
enum { MASK_ROTATION = 15, STRIDE = 16, BYTE_VALUES = 256 };

/* remainders[k][b] is the remainder of the byte b followed by k zero bytes. */
static uint32_t remainders[STRIDE][BYTE_VALUES];

static uint32_t append_byte(uint32_t remainder, uint8_t byte) {
  return remainders[0][(uint8_t)remainder ^ byte] ^ (remainder >> 8);
}

static void fill_remainders(void) {
  for (uint32_t byte = 0; byte < BYTE_VALUES; byte++) {
    uint32_t remainder = byte;
    for (int bit = 0; bit < 8; bit++) {
      remainder = (remainder >> 1) ^ (remainder & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
    }
    remainders[0][byte] = remainder;
  }
  for (int zeros = 1; zeros < STRIDE; zeros++) {
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
      remainders[zeros][byte] = append_byte(remainders[zeros - 1][byte], 0);
    }
  }
}

/* The lookups do not wait for each other, which makes this several times faster. */
static uint32_t append_stride(uint32_t remainder, const uint8_t *bytes) {
  uint32_t next = 0;
#pragma GCC unroll 16
  for (int i = 0; i < STRIDE; i++) {
    next ^= remainders[STRIDE - 1 - i][(uint8_t)remainder ^ bytes[i]];
    remainder >>= 8;
  }
  return next;
}

uint32_t tf_checksum(kiln_bytes content) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_remainders);
  uint32_t remainder = UINT32_MAX;
  size_t done = 0;
  for (; content.bytes - done >= STRIDE; done += STRIDE) {
    remainder = append_stride(remainder, content.data + done);
  }
  for (; done < content.bytes; done++) {
    remainder = append_byte(remainder, content.data[done]);
  }
  uint32_t crc = ~remainder;
  return ((crc >> MASK_ROTATION) | (crc << (32 - MASK_ROTATION))) + MASK_ADDEND;
}
