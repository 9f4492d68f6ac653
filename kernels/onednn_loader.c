#include "kernels/onednn_loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

#include "base/system/fork_guard.h"
#include "base/system/headroom.h"

static const char ADAPTER[] = "libkiln_onednn.so";

const kiln_onednn_table *kiln_dnnl;

/* The adapter lies beside libkiln. A program that has Kiln linked in finds it by its search path.
 */
static void *open_adapter(void) {
  Dl_info info;
  struct link_map *own;
  char folder[PATH_MAX];
  bool is_library = dladdr1(ADAPTER, &info, (void **)&own, RTLD_DL_LINKMAP) != 0 &&
                    own->l_name[0] != '\0' && dlinfo(own, RTLD_DI_ORIGIN, folder) == 0;
  if (!is_library) return dlopen(ADAPTER, RTLD_NOW);
  char path[sizeof folder + sizeof ADAPTER];
  snprintf(path, sizeof path, "%s/%s", folder, ADAPTER);
  return dlopen(path, RTLD_NOW);
}

static kiln_status *load(void) {
  enum { LIBRARY_BYTES = 96 << 20 };
  KILN_RETURN_IF_ERROR(kiln_check_headroom_beyond(LIBRARY_BYTES));
  void *adapter = open_adapter();
  if (adapter != NULL) kiln_dnnl = dlsym(adapter, "kiln_onednn_functions");
  if (kiln_dnnl != NULL) return NULL;
  return kiln_error(KILN_IO_ERROR, "the model needs oneDNN, which cannot be loaded: %s", dlerror());
}

kiln_status *kiln_onednn_load(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  kiln_hold_forks();
  pthread_mutex_lock(&lock);
  kiln_status *status = kiln_dnnl == NULL ? load() : NULL;
  pthread_mutex_unlock(&lock);
  kiln_allow_forks();
  return status;
}
