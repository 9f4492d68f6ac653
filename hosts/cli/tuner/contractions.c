/* A set is a JSON object, whose keys are its members. */
#include "hosts/cli/tuner/contractions.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"

/* NULL if the list has no key of `length` bytes like this one. */
static json_t *find_key(const json_t *contractions, const char *key, size_t length) {
  for (size_t i = 0; i < json_array_size(contractions); i++) {
    json_t *known = json_array_get(contractions, i);
    const char *own = text_at(known, "key");
    if (strlen(own) == length && strncmp(own, key, length) == 0) return known;
  }
  return NULL;
}

json_t *list_contractions(kiln_session *session) {
  json_t *report = read_report(session, KILN_REPORT_GRAPH);
  const json_t *all = json_object_get(report, "contractions");
  json_t *distinct = json_array();
  for (size_t i = 0; i < json_array_size(all); i++) {
    const json_t *contraction = json_array_get(all, i);
    const char *key = text_at(contraction, "key");
    json_t *known = find_key(distinct, key, strlen(key));
    if (known == NULL) {
      known = json_pack("{s:s, s:{}}", "key", key, "names");
      json_array_append_new(distinct, known);
    }
    const json_t *ops = json_object_get(contraction, "ops");
    for (size_t j = 0; j < json_array_size(ops); j++) {
      json_object_set_new(json_object_get(known, "names"), text_at(json_array_get(ops, j), "name"),
                          json_true());
    }
  }
  json_decref(report);
  return distinct;
}

static bool works_on(const json_t *step, const json_t *contraction) {
  const json_t *names = json_object_get(contraction, "names");
  const json_t *ops = json_object_get(step, "ops");
  for (size_t i = 0; i < json_array_size(ops); i++) {
    if (json_object_get(names, text_at(json_array_get(ops, i), "name")) != NULL) return true;
  }
  return false;
}

double seconds_of_contraction(const json_t *contraction, const json_t *steps) {
  double seconds = 0;
  for (size_t i = 0; i < json_array_size(steps); i++) {
    const json_t *step = json_array_get(steps, i);
    if (works_on(step, contraction)) seconds += number_at(step, "seconds");
  }
  return seconds;
}

/* What a step is known by in any session of the model. The caller frees it. */
static char *identify(const json_t *step) {
  char *identity = format_text("%s %s", text_at(step, "name"), text_at(step, "type"));
  const json_t *ops = json_object_get(step, "ops");
  for (size_t i = 0; i < json_array_size(ops); i++) {
    append_text(&identity, " %s", text_at(json_array_get(ops, i), "name"));
  }
  return identity;
}

static json_t *other_steps(const model_job *job, const json_t *contraction) {
  json_t *steps = profile_warm_runs(job, 0).steps;
  json_t *set = json_object();
  for (size_t i = 0; i < json_array_size(steps); i++) {
    char *identity = identify(json_array_get(steps, i));
    if (!works_on(json_array_get(steps, i), contraction))
      json_object_set_new(set, identity, json_true());
    free(identity);
  }
  json_decref(steps);
  return set;
}

json_t *find_untouched_steps(const model_job *before, const model_job *after, const char *entry) {
  json_t *contractions = list_contractions(before->session);
  const json_t *changed = find_key(contractions, entry, strcspn(entry, "/"));
  json_t *earlier = other_steps(before, changed);
  json_t *later = other_steps(after, changed);
  const char *identity = NULL;
  json_t *member = NULL;
  void *next = NULL;
  json_object_foreach_safe(later, next, identity, member) {
    if (json_object_get(earlier, identity) == NULL) json_object_del(later, identity);
  }
  json_decref(earlier);
  json_decref(contractions);
  return later;
}

double seconds_without(const json_t *untouched, const json_t *steps) {
  double seconds = 0;
  for (size_t i = 0; i < json_array_size(steps); i++) {
    const json_t *step = json_array_get(steps, i);
    char *identity = identify(step);
    if (json_object_get(untouched, identity) == NULL) seconds += number_at(step, "seconds");
    free(identity);
  }
  return seconds;
}
