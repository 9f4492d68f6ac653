/* Published 64-bit hashes of bytes. Models depend on their every bit, unlike a digest's. */
#ifndef KILN_BASE_HASHES_H
#define KILN_BASE_HASHES_H

#include <stddef.h>
#include <stdint.h>

/* FarmHash's Fingerprint64 of no bytes. */
#define KILN_FARM_HASH_OF_NOTHING UINT64_C(0x9ae16a3b2f90404f)

#define KILN_MURMUR_FACTOR UINT64_C(0xc6a4a7935bd1e995)

/* FarmHash's Fingerprint64. */
uint64_t kiln_farm_hash(const char *bytes, size_t length);

typedef uint64_t kiln_keyed_hash(const char *bytes, size_t length, const uint64_t key[2]);

/* NULL unless the name is one of these:
     "farm"    FarmHash's Fingerprint64, which ignores the key
     "sip"     SipHash-2-4
     "murmur"  MurmurHash64A, whose seed is the key's first word */
kiln_keyed_hash *kiln_hash_named(const char *name);

#endif
