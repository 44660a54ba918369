#include "generator/fusion/backend/nvptx.hpp"

#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include <memory>
#include <mutex>

#include "lib/status.hpp"

__asm__(
    ".pushsection .rodata\n"
    ".balign 16\n"
    "ww_libdevice_begin:\n"
    ".incbin \"" WW_LIBDEVICE
    "\"\n"
    "ww_libdevice_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char ww_libdevice_begin[],
    ww_libdevice_end[];

namespace warpwright::fusion {
namespace {

constexpr const char* triple = "nvptx64-nvidia-cuda";
constexpr const char* processor = "sm_80";
constexpr const char* features = "+ptx78";

// The kernels are written much as they should run, and ptxas optimises again, so a short pipeline
// does: it keeps a new expression's first call quick.
constexpr const char* pipeline =
    "function(nvvm-reflect,simplifycfg),always-inline,globaldce,"
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

[[noreturn]] void fail_in(const char* stage, std::string_view message) {
  runtime::fail(WW_ERROR_INTERNAL, "LLVM could not ", stage, " a kernel: ", message);
}

void check(bool failed, char*& message, const char* stage) {
  const Owned<char*> owned(std::exchange(message, nullptr), LLVMDisposeMessage);
  if (failed) fail_in(stage, owned ? owned.get() : "");
}

Owned<LLVMTargetMachineRef> make_machine() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  check(LLVMGetTargetFromTriple(triple, &target, &message) != 0, message, "target");
  return {LLVMCreateTargetMachine(target, triple, processor, features, LLVMCodeGenLevelLess,
                                  LLVMRelocDefault, LLVMCodeModelDefault),
          LLVMDisposeTargetMachine};
}

// Takes only the functions that the module calls, and marks them for inlining.
void link_libdevice(LLVMContextRef context, LLVMModuleRef handle) {
  LLVMModuleRef library = nullptr;
  LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange(
      ww_libdevice_begin, ww_libdevice_end - ww_libdevice_begin, "libdevice", 0);
  if (LLVMGetBitcodeModuleInContext2(context, bitcode, &library) != 0) {
    fail_in("read libdevice for", "it is not bitcode that this LLVM knows");
  }
  LLVMSetTarget(library, triple);
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(handle));
  llvm::Module& module = *llvm::unwrap(handle);
  const llvm::Function* own = &*std::ranges::find(module, false, &llvm::Function::isDeclaration);
  if (llvm::Linker::linkModules(module, std::unique_ptr<llvm::Module>(llvm::unwrap(library)),
                                llvm::Linker::LinkOnlyNeeded)) {
    fail_in("link libdevice into", "a function has another type there");
  }
  for (llvm::Function& function : module) {
    if (&function == own || function.isDeclaration()) continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

}  // namespace

std::string compile_to_ptx(const std::string& text) {
  const Owned<LLVMTargetMachineRef> machine = make_machine();
  const Owned<LLVMContextRef> context(LLVMContextCreate(), LLVMContextDispose);
  char* message = nullptr;
  LLVMModuleRef parsed = nullptr;
  LLVMMemoryBufferRef source =
      LLVMCreateMemoryBufferWithMemoryRange(text.c_str(), text.size(), "expression", 1);
  check(LLVMParseIRInContext(context.get(), source, &parsed, &message) != 0, message, "read");
  const Owned<LLVMModuleRef> module(parsed, LLVMDisposeModule);
  LLVMSetTarget(parsed, triple);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machine.get()),
                                        LLVMDisposeTargetData);
  LLVMSetModuleDataLayout(parsed, layout.get());
  if (text.find("@__nv_") != std::string::npos) link_libdevice(context.get(), parsed);

  const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                 LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(parsed, pipeline, machine.get(), options.get())) {
    fail_in("optimise", Owned<char*>(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
  }
  LLVMMemoryBufferRef emitted = nullptr;
  check(LLVMTargetMachineEmitToMemoryBuffer(machine.get(), parsed, LLVMAssemblyFile, &message,
                                            &emitted) != 0,
        message, "compile");
  const Owned<LLVMMemoryBufferRef> ptx(emitted, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted)};
}

std::string backend_version() {
  return runtime::concat(LLVM_VERSION_STRING, " ", WW_LIBDEVICE_HASH, " ", processor, features, " ",
                         pipeline);
}

}  // namespace warpwright::fusion
