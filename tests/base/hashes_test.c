#include "base/hashes.h"

#include "tests/support/test.h"

#define SENTENCE "Pack my box with five dozen liquor jugs, é€. "

/* What TensorFlow 2.19 gives for prefixes of a text, with 2^63 - 1 buckets. The lengths lie on both
   sides of each point where a hash changes its form. */
static void hashes_are_those_of_tensorflow(void **state) {
  static const char text[] = SENTENCE SENTENCE SENTENCE SENTENCE SENTENCE;
  static const struct {
    size_t length;
    uint64_t farm, sip, murmur;
  } known[] = {
      {0, 0x1AE16A3B2F904050, 0x24E566AEB33425C0, 0x01769421199F9E3C},
      {1, 0x5B5DFFC690BDCD30, 0x0894F40BD241B707, 0x5227E3A769FAFBAE},
      {3, 0x7AC03C3E53A876E4, 0x0D931DAF490AB93B, 0x289A9179D564193A},
      {4, 0x643FF77A3CF264BC, 0x49687D673CF147EB, 0x5E93C019FFA42441},
      {7, 0x0528F19DB0851255, 0x0EB124FC24ABA398, 0x6D0FCE981E1A55E9},
      {8, 0x123FE50A90E555F1, 0x0C57BBEF31896D9B, 0x35A1FDFE2D072BAC},
      {16, 0x797D59DC46771017, 0x741812796FC4C0F5, 0x47B1096119ABC3F4},
      {17, 0x5368A6670BAB8AC1, 0x019D01FFA1ABD8AF, 0x56A1349C398F6E4D},
      {32, 0x14FEAA45F11377E2, 0x43AB4A01B6FF37B9, 0x6AAE8F86E9B7E9F8},
      {33, 0x69019ABE33B2C5D2, 0x39D16BB97A204904, 0x669507CE7DDBF495},
      {64, 0x75794D9AF457B2FD, 0x5C6818538069D747, 0x778534CDA7F61280},
      {65, 0x1753C9AC3EB0E90F, 0x0C558EE1D08092F5, 0x7825BA0464B40064},
      {128, 0x3CF7807854B7C8D9, 0x615136FF554026CF, 0x69F379EC1C153DD9},
      {129, 0x7E47C0850AEBF878, 0x66CD568B7AD9B005, 0x38263234100072AF},
      {200, 0x2AADE4CC3C208618, 0x34A79787DA5E25F8, 0x0DB8CE619800329B},
  };
  const uint64_t key[] = {3, -5};
  const uint64_t seed[] = {0xDECAFCAFFE, 0};
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    size_t length = known[i].length;
    assert_int_equal(kiln_hash_named("farm")(text, length, key) % INT64_MAX, known[i].farm);
    assert_int_equal(kiln_hash_named("sip")(text, length, key) % INT64_MAX, known[i].sip);
    assert_int_equal(kiln_hash_named("murmur")(text, length, seed) % INT64_MAX, known[i].murmur);
  }
  assert_null(kiln_hash_named("md5"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(hashes_are_those_of_tensorflow)};
  return RUN_TESTS(tests);
}
