#include "ops/requirement.h"

bool kiln_relation_holds(kiln_relation relation, int64_t left, int64_t right) {
  if (relation == KILN_AT_MOST) return left <= right;
  return left == right || (relation == KILN_BROADCASTS_TO && left == 1);
}

bool kiln_requirement_holds(const kiln_requirement *requirement, const int64_t *symbols) {
  int64_t left;
  int64_t right;
  return kiln_size_evaluate(requirement->left, symbols, &left) &&
         kiln_size_evaluate(requirement->right, symbols, &right) &&
         kiln_relation_holds(requirement->relation, left, right);
}

const char *kiln_relation_text(kiln_relation relation) {
  static const char *const texts[] = {
      [KILN_EQUALS] = "must equal",
      [KILN_AT_MOST] = "must be at most",
      [KILN_BROADCASTS_TO] = "must be 1 or equal",
  };
  return texts[relation];
}
