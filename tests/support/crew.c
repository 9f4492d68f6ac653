#include "tests/support/crew.h"

#include <pthread.h>

enum { MAX_CREW = 16 };

typedef struct member {
  crew_work *work;
  void *context;
  int number;
  pthread_t thread;
  kiln_status *status;
} member;

static void *do_work(void *argument) {
  member *self = argument;
  self->status = self->work(self->context, self->number);
  return NULL;
}

void run_crew(int count, crew_work *work, void *context) {
  member members[MAX_CREW];
  assert_true(count <= MAX_CREW);
  for (int i = 0; i < count; i++) {
    members[i] = (member){work, context, i};
    assert_int_equal(pthread_create(&members[i].thread, NULL, do_work, &members[i]), 0);
  }
  for (int i = 0; i < count; i++) {
    pthread_join(members[i].thread, NULL);
  }
  for (int i = 0; i < count; i++) {
    expect_success(members[i].status);
  }
}
