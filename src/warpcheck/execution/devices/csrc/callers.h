// Tells, from the native call stack, whether PyTorch or the user's own code made a CUDA call.
#pragma once

#include <link.h>
#include <unwind.h>

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <unordered_map>

namespace warpcheck {

enum class Owner { kUnknown, kPlumbing, kMathLibrary, kTorch, kUser };

struct Caller {
  Owner owner = Owner::kUnknown;  // kTorch or kUser, unless the stack could not be read.
  bool through_math_library = false;
};

inline Owner owner_of_file(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  auto starts_with = [&](std::initializer_list<std::string_view> prefixes) {
    for (std::string_view prefix : prefixes) {
      if (name.substr(0, prefix.size()) == prefix) return true;
    }
    return false;
  };
  // c10 is skipped, because the user's C10_CUDA_CHECK runs there too.
  if (starts_with({"libwarpcheck_", "libcupti", "libcuda.", "libcudart", "libnvidia", "libc10", "libc.",
                   "libpthread", "libstdc++", "libgcc"})) {
    return Owner::kPlumbing;
  }
  if (starts_with(
          {"libcublas", "libcufft", "libcudnn", "libcusparse", "libcusolver", "libcurand", "libnccl"})) {
    return Owner::kMathLibrary;
  }
  // Not libtorch_python: what that launches is the Triton code that torch.compile generated.
  if (starts_with({"libtorch_cuda", "libtorch_cpu", "libtorch."})) return Owner::kTorch;
  return Owner::kUser;
}

inline Owner owner_of_address(uintptr_t address) {
  thread_local std::unordered_map<uintptr_t, Owner> known;
  auto [entry, is_new] = known.try_emplace(address, Owner::kPlumbing);
  if (is_new) {
    dl_iterate_phdr(
        [](dl_phdr_info* file, size_t, void* data) {
          auto& [wanted, owner] = *static_cast<std::pair<const uintptr_t, Owner>*>(data);
          for (int index = 0; index < file->dlpi_phnum; ++index) {
            const auto& segment = file->dlpi_phdr[index];
            if (segment.p_type == PT_LOAD && wanted - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz) {
              owner = owner_of_file(file->dlpi_name);
              return 1;
            }
          }
          return 0;
        },
        &*entry);
  }
  return entry->second;
}

inline Caller find_caller() {
  Caller caller;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        Caller& found = *static_cast<Caller*>(data);
        const Owner owner = owner_of_address(_Unwind_GetIP(frame));
        found.through_math_library |= owner == Owner::kMathLibrary;
        if (owner != Owner::kTorch && owner != Owner::kUser) return _URC_NO_REASON;
        found.owner = owner;
        return _URC_END_OF_STACK;
      },
      &caller);
  return caller;
}

}  // namespace warpcheck
