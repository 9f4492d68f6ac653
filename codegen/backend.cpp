#include "codegen/backend.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <new>

struct kiln_llvm_backend {
  llvm::SmallVector<char, 0> file;
  llvm::raw_svector_ostream stream{file};
  llvm::legacy::PassManager passes;
};

kiln_llvm_backend *kiln_llvm_backend_create(LLVMTargetMachineRef machine,
                                            LLVMCodeGenFileType format) {
  auto *backend = new (std::nothrow) kiln_llvm_backend;
  if (backend == nullptr) return nullptr;
  auto type = format == LLVMAssemblyFile ? llvm::CodeGenFileType::AssemblyFile
                                         : llvm::CodeGenFileType::ObjectFile;
  bool has_failed = reinterpret_cast<llvm::TargetMachine *>(machine)->addPassesToEmitFile(
      backend->passes, backend->stream, nullptr, type);
  if (!has_failed) return backend;
  delete backend;
  return nullptr;
}

void kiln_llvm_backend_destroy(kiln_llvm_backend *backend) {
  delete backend;
}

const char *kiln_llvm_backend_run(kiln_llvm_backend *backend, LLVMModuleRef module,
                                  size_t *out_bytes) {
  backend->file.clear();
  backend->passes.run(*llvm::unwrap(module));
  *out_bytes = backend->file.size();
  return backend->file.data();
}
