#include "kernels/onednn_adapter.h"

#include <oneapi/dnnl/dnnl_threadpool.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <new>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

namespace {

template <typename Action>
dnnl_status_t without_exceptions(const Action &action) {
  try {
    return action();
  } catch (const std::bad_alloc &) {
    return dnnl_out_of_memory;
  } catch (...) {
    return dnnl_runtime_error;
  }
}

class pool_adapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit pool_adapter(kiln_onednn_pool pool) : pool_(pool) {}

  int get_num_threads() const override {
    return std::max(pool_.threads.count, 1);
  }

  bool get_in_parallel() const override {
    return task_ != nullptr;
  }

  uint64_t get_flags() const override {
    return 0;
  }

  /* parallel_for returns when its tasks are done, so there is nothing to wait for. */
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)> &task) override {
    if (get_in_parallel()) {
      for (int i = 0; i < count; i++) {
        task(i, count);
      }
      return;
    }
    task_ = &task;
    task_count_ = count;
    pool_.parallel_for(pool_.threads, count, 1, run_task, this);
    task_ = nullptr;
  }

  dnnl_status_t task_status() const {
    return task_status_;
  }

 private:
  static void run_task(void *context, int worker, int64_t begin, int64_t end) {
    auto *self = static_cast<pool_adapter *>(context);
    dnnl_status_t status = without_exceptions([&] {
      (*self->task_)(static_cast<int>(begin), self->task_count_);
      return dnnl_success;
    });
    if (status != dnnl_success) self->task_status_ = status;
  }

  kiln_onednn_pool pool_;
  const std::function<void(int, int)> *task_ = nullptr;
  int task_count_ = 0;
  std::atomic<dnnl_status_t> task_status_{dnnl_success};
};

dnnl_status_t enter(dnnl_engine_t engine, kiln_onednn_pool threads, kiln_onednn_body *body,
                    void *context) {
  pool_adapter pool(threads);
  dnnl_stream_t stream = nullptr;
  dnnl_status_t status = without_exceptions([&] {
    dnnl_threadpool_interop_set_max_concurrency(pool.get_num_threads());
    dnnl_status_t created = dnnl_threadpool_interop_stream_create(&stream, engine, &pool);
    return created == dnnl_success ? body(context, stream) : created;
  });
  dnnl_stream_destroy(stream);
  return status == dnnl_success ? pool.task_status() : status;
}

}  // namespace

#define ADDRESS(name) dnnl_##name,
const kiln_onednn_table kiln_onednn_functions = {enter, KILN_ONEDNN_FUNCTIONS(ADDRESS)};
