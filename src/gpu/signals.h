// Keeps the program's signal handlers while a vendor's runtime starts or compiles.
#pragma once

namespace restride::gpu {

/// Runtimes that are built on LLVM, as PoCL is, replace the handlers of most signals with their
/// crash reporter. Julia and Java then die, since their garbage collectors stop threads by SIGSEGV,
/// and a training loop never hears the SIGUSR1 that tells it to save.
///
/// This puts the handlers back when it ends. It leaves a handler of faults that outlives its first
/// signal, which a runtime needs to work: Intel's moves shared memory in one.
class KeptSignals {
 public:
  KeptSignals();
  ~KeptSignals();
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;
};

}  // namespace restride::gpu
