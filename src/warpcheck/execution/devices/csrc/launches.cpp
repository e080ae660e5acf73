// Watches kernel launches through CUPTI's callbacks, which see prebuilt and statically linked code too.
//
// CUPTI's headers are often not installed, so the little that is needed of its ABI is declared here.

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "callers.h"

namespace warpcheck {
namespace {

enum Domain { kDriver = 1, kRuntime = 2 };
constexpr uint32_t kCallbackIds = 2048;
constexpr int kOutOfMemory = 2;  // In both the driver and the runtime.

struct CallbackData {
  int is_exit;
  const char* function_name;
  const void* parameters;
  const int* result;
  const char* symbol_name;
};
using Callback = void (*)(void*, Domain, uint32_t, const CallbackData*);

// Every way to launch passes these, in one of four arrangements.
struct Shape {
  unsigned grid[3], block[3];
};
struct RuntimeLaunch {
  const void* function;
  Shape shape;
  void** arguments;
  size_t shared_bytes;
  uintptr_t stream;
};
struct RuntimeConfiguration {
  Shape shape;
  size_t shared_bytes;
  uintptr_t stream;
};
struct DriverConfiguration {
  Shape shape;
  unsigned shared_bytes;
  uintptr_t stream;
};
struct DriverLaunch {
  const void* function;
  DriverConfiguration configuration;
};
struct DriverAttributes {
  DriverConfiguration configuration;
  void* attributes;
  unsigned count;
};
struct ConfiguredDriverLaunch {
  const DriverAttributes* configuration;
  const void* function;
};

enum class Call { kOther, kLaunch, kConfiguredLaunch, kGraphLaunch, kErrorQuery, kAllocation };

// Mirrored in cuda_launches.py.
struct Report {
  int64_t own_launches;
  int64_t unattributed_launches;
  int64_t replaced_launches;
  const void* replacement;  // While this is set, it runs in place of each of the user's kernels.
  int launch_error;         // From a launch of the user's, until the user's code asks for it.
  bool error_reached_torch;
  bool out_of_memory;
  bool allocated_memory;  // By itself, and not through torch.
  bool watching_stream;
  bool used_default_stream;
  bool used_other_stream;
  char failed_launch[512];
  char kernels[16384];  // The signature of each that the user launched, one a line.
};

Report report;
std::mutex report_mutex;
Call calls[3][kCallbackIds];
bool has_ever_launched = false;

Call classify(std::string_view name) {
  name = name.substr(name.find_first_not_of('_'));
  name = name.substr(0, name.find('_'));
  name.remove_prefix(name.substr(0, 4) == "cuda" ? 4 : 2);
  if (name == "LaunchKernel" || name == "LaunchCooperativeKernel") return Call::kLaunch;
  if (name == "LaunchKernelEx" || name == "LaunchKernelExC") return Call::kConfiguredLaunch;
  if (name == "GraphLaunch") return Call::kGraphLaunch;
  if (name == "GetLastError" || name == "PeekAtLastError") return Call::kErrorQuery;
  if (name == "Malloc" || name == "MallocAsync" || name == "MemAlloc") return Call::kAllocation;
  return Call::kOther;
}

RuntimeConfiguration configuration_of(Domain domain, Call call, const void* parameters) {
  auto widen = [](const auto& from) {
    return RuntimeConfiguration{from.shape, from.shared_bytes, from.stream};
  };
  if (call == Call::kLaunch) {
    return domain == kRuntime ? widen(*static_cast<const RuntimeLaunch*>(parameters))
                              : widen(static_cast<const DriverLaunch*>(parameters)->configuration);
  }
  const void* given = *static_cast<const void* const*>(parameters);
  if (given == nullptr) return {};
  return domain == kRuntime ? widen(*static_cast<const RuntimeConfiguration*>(given))
                            : widen(*static_cast<const DriverConfiguration*>(given));
}

std::string signature_of(const char* symbol) {
  char* demangled = symbol ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
  std::string name = demangled ? demangled : symbol ? symbol : "kernel";
  std::free(demangled);
  return name;
}

void note_kernel(const char* symbol) {
  const std::string line = signature_of(symbol) + "\n";
  const bool fits = std::strlen(report.kernels) + line.size() < sizeof report.kernels;
  if (fits && !std::strstr(report.kernels, line.c_str())) std::strcat(report.kernels, line.c_str());
}

void describe_failure(const char* symbol, const RuntimeConfiguration& launch) {
  std::string name = signature_of(symbol);
  if (const size_t parameters = name.rfind('('); parameters != name.npos) name.erase(parameters);
  if (name.rfind("void ", 0) == 0) name.erase(0, 5);
  const Shape& shape = launch.shape;
  std::snprintf(report.failed_launch, sizeof report.failed_launch,
                "%.300s<<<(%u, %u, %u), (%u, %u, %u), %zu>>>", name.c_str(), shape.grid[0], shape.grid[1],
                shape.grid[2], shape.block[0], shape.block[1], shape.block[2], launch.shared_bytes);
}

void record_launch(Domain domain, Call call, const CallbackData& data, Caller caller) {
  report.unattributed_launches += caller.owner == Owner::kUnknown;
  if (caller.owner != Owner::kUser) return;
  has_ever_launched = true;
  report.own_launches += *data.result == 0;
  // A math library reports its own errors, and may set itself up on the default stream.
  if (caller.through_math_library) return;
  const RuntimeConfiguration launch = configuration_of(domain, call, data.parameters);
  if (*data.result == 0) {
    note_kernel(data.symbol_name);
    // 1 and 2 are cudaStreamLegacy and cudaStreamPerThread.
    report.used_default_stream |= report.watching_stream && launch.stream <= 2;
    report.used_other_stream |= launch.stream > 2;
  } else if (report.launch_error == 0) {
    // The driver returns its error, where the runtime keeps one until it is asked.
    if (domain == kRuntime) report.launch_error = *data.result;
    describe_failure(data.symbol_name, launch);
  }
}

void record(Domain domain, Call call, const CallbackData& data) {
  const int result = *data.result;
  if (call == Call::kErrorQuery && result == 0) return;
  const Caller caller = find_caller();
  const bool by_user = caller.owner == Owner::kUser;
  std::lock_guard lock(report_mutex);
  report.out_of_memory |= by_user && result == kOutOfMemory;
  report.allocated_memory |= by_user && call == Call::kAllocation;
  if (call == Call::kLaunch || call == Call::kConfiguredLaunch) {
    record_launch(domain, call, data, caller);
  } else if (call == Call::kGraphLaunch) {
    report.own_launches += has_ever_launched;  // Otherwise the graph holds only PyTorch's kernels.
  } else if (call == Call::kErrorQuery && report.launch_error != 0 && !report.error_reached_torch) {
    report.error_reached_torch = caller.owner == Owner::kTorch;
    if (!report.error_reached_torch) report.launch_error = 0;
  }
}

// The driver reads its arguments again after this callback.
void replace_launch(Call call, const void* parameters) {
  if (find_caller().owner != Owner::kUser) return;
  const DriverConfiguration one_thread{
      {{1, 1, 1}, {1, 1, 1}}, 0, configuration_of(kDriver, call, parameters).stream};
  void* writable = const_cast<void*>(parameters);
  thread_local DriverAttributes plain;
  plain = {one_thread, nullptr, 0};
  if (call == Call::kLaunch) {
    *static_cast<DriverLaunch*>(writable) = {report.replacement, one_thread};
  } else {
    *static_cast<ConfiguredDriverLaunch*>(writable) = {&plain, report.replacement};
  }
  std::lock_guard lock(report_mutex);
  ++report.replaced_launches;
}

void on_call(void*, Domain domain, uint32_t id, const CallbackData* data) {
  const Call call = calls[domain][id];
  const bool is_launch = call == Call::kLaunch || call == Call::kConfiguredLaunch;
  if (report.replacement && is_launch && domain == kDriver && !data->is_exit) {
    replace_launch(call, data->parameters);
  }
  // The runtime calls the driver, and one launch must count once.
  thread_local int depth = 0;
  depth += data->is_exit ? -1 : 1;
  if (data->is_exit && depth == 0) record(domain, call, *data);
}

}  // namespace

extern "C" {

int cuptiSubscribe(void** subscriber, Callback callback, void* user_data);
int cuptiEnableCallback(uint32_t enable, void* subscriber, int domain, uint32_t id);
int cuptiGetCallbackName(int domain, uint32_t id, const char** name);

// Returns null where CUPTI is taken, by a profiler or the sanitizer, or refuses this machine.
void* warpcheck_watch_launches() {
  void* subscriber = nullptr;
  if (cuptiSubscribe(&subscriber, on_call, nullptr) != 0) return nullptr;
  for (Domain domain : {kDriver, kRuntime}) {
    for (uint32_t id = 1; id < kCallbackIds; ++id) {
      const char* name = nullptr;
      if (cuptiGetCallbackName(domain, id, &name) != 0 || !name) continue;
      if (std::string_view(name).find("cu") == std::string_view::npos) continue;
      calls[domain][id] = classify(name);
      if (calls[domain][id] != Call::kOther) cuptiEnableCallback(1, subscriber, domain, id);
    }
  }
  return &report;
}
}

}  // namespace warpcheck
