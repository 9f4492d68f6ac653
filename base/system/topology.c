#include "base/system/topology.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/system/cpu.h"

/* The next N for which the folder has an entry PREFIX N, or -1. */
static int next_numbered(DIR *folder, const char *prefix) {
  size_t length = strlen(prefix);
  for (struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
    if (strncmp(entry->d_name, prefix, length) != 0) continue;
    char *end;
    long number = strtol(entry->d_name + length, &end, 10);
    if (end > entry->d_name + length && number >= 0 && number < CPU_SETSIZE) return (int)number;
  }
  return -1;
}

/* The highest such N in a folder of one processor, or 0. */
static int highest_numbered(const char *root, int processor, const char *part, const char *prefix) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/cpu%d/%s", root, processor, part);
  DIR *folder = opendir(path);
  if (folder == NULL) return 0;
  int highest = 0;
  for (int number = 0; number >= 0; number = next_numbered(folder, prefix)) {
    highest = (int)kiln_larger(highest, number);
  }
  closedir(folder);
  return highest;
}

/* Linux numbers a processor's caches outwards, and lists those that share one in rising order. */
static kiln_processor read_processor(const char *root, int number) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/cpu%d/cache/index%d/shared_cpu_list", root, number,
           highest_numbered(root, number, "cache", "index"));
  return (kiln_processor){highest_numbered(root, number, "", "node"),
                          (int)kiln_read_system_number(path, 0), number};
}

static int compare_domains(const kiln_processor *left, const kiln_processor *right) {
  return left->node != right->node ? left->node - right->node : left->cache - right->cache;
}

static int compare_processors(const void *left, const void *right) {
  return compare_domains(left, right);
}

void kiln_topology_read(const char *folder, kiln_topology *out_topology) {
  out_topology->count = 0;
  DIR *listing = opendir(folder);
  if (listing == NULL) return;
  int number = next_numbered(listing, "cpu");
  while (number >= 0 && out_topology->count < CPU_SETSIZE) {
    out_topology->processors[out_topology->count++] = read_processor(folder, number);
    number = next_numbered(listing, "cpu");
  }
  closedir(listing);
  qsort(out_topology->processors, out_topology->count, sizeof(kiln_processor), compare_processors);
}

static kiln_topology host;

static void read_host(void) {
  kiln_topology_read(KILN_PROCESSOR_FOLDER, &host);
}

const kiln_topology *kiln_topology_of_host(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_host);
  return &host;
}

static bool holds_only_instructions(const char *type_path) {
  FILE *file = fopen(type_path, "re");
  if (file == NULL) return false;
  /* The types are "Data", "Instruction" and "Unified". */
  bool is_instruction = fgetc(file) == 'I';
  fclose(file);
  return is_instruction;
}

int64_t kiln_data_cache_bytes(const char *folder, int level) {
  enum { KIB = 1024 };
  int last = highest_numbered(folder, 0, "cache", "index");
  for (int index = 0; index <= last; index++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cpu0/cache/index%d/level", folder, index);
    if (kiln_read_system_number(path, 0) != level) continue;
    snprintf(path, sizeof path, "%s/cpu0/cache/index%d/type", folder, index);
    if (holds_only_instructions(path)) continue;
    snprintf(path, sizeof path, "%s/cpu0/cache/index%d/size", folder, index);
    return kiln_read_system_number(path, 0) * KIB;
  }
  return 0;
}

bool kiln_topology_is_uniform(const kiln_topology *topology) {
  const kiln_processor *processors = topology->processors;
  return topology->count == 0 || compare_domains(processors, &processors[topology->count - 1]) == 0;
}

cpu_set_t kiln_topology_place(const kiln_topology *topology, const cpu_set_t *allowed, int part,
                              int count) {
  kiln_processor usable[CPU_SETSIZE];
  int usable_count = 0;
  for (int i = 0; i < topology->count; i++) {
    kiln_processor processor = topology->processors[i];
    if (CPU_ISSET(processor.number, allowed)) usable[usable_count++] = processor;
  }
  if (usable_count == 0) return *allowed;
  const kiln_processor *first = &usable[usable_count * part / count];
  const kiln_processor *last = &usable[(usable_count * (part + 1) - 1) / count];
  cpu_set_t place;
  CPU_ZERO(&place);
  for (int i = 0; i < usable_count; i++) {
    if (compare_domains(&usable[i], first) < 0 || compare_domains(&usable[i], last) > 0) continue;
    CPU_SET(usable[i].number, &place);
  }
  return place;
}
