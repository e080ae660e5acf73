// PYBIND11_MODULE for a module that only lists functions of common types, which nearly all do.
//
// pybind11 is more than half of an extension's build. Here its conversions are built once, in
// plain_bindings.cpp. Anything else fails to compile, and is then built with pybind11 itself.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

struct _object;

// clang-format off
#define WARPCHECK_PLAIN_TYPES(X)                                                                       \
  X(at::Tensor) X(bool) X(int) X(long) X(long long) X(unsigned) X(unsigned long) X(float) X(double)    \
  X(std::string) X(std::optional<at::Tensor>) X(std::optional<long>) X(std::optional<double>)          \
  X(std::vector<at::Tensor>) X(std::vector<int>) X(std::vector<long>) X(std::vector<float>)            \
  X(std::vector<double>)
// clang-format on

#pragma GCC visibility push(default)
namespace warpcheck {

using Object = _object*;

// Each returns a new reference.
template <class T>
Object to_python(const T& value) = delete;
Object python_none();
Object python_tuple(std::initializer_list<Object> items);

template <class T>
void from_python(Object object, bool convert, T& value) = delete;

#define WARPCHECK_CONVERSIONS(T)    \
  Object to_python(const T& value); \
  void from_python(Object object, bool convert, T& value);
WARPCHECK_PLAIN_TYPES(WARPCHECK_CONVERSIONS)
#undef WARPCHECK_CONVERSIONS

using Erased = void (*)();
using Caller = Object (*)(Erased function, const Object* arguments, bool convert);
struct Functions;
void define_function(Functions& functions, const char* name, const char* doc, size_t arity, Caller caller,
                     Erased function);
Object create_module(const char* name, void (*fill)(Functions& functions));

}  // namespace warpcheck
#pragma GCC visibility pop

namespace warpcheck {

template <class... Items>
Object to_python(const std::tuple<Items...>& tuple) {
  return std::apply([](const Items&... items) { return python_tuple({to_python(items)...}); }, tuple);
}

template <class T, class Bare = std::decay_t<T>>
struct PlainArgument {
  std::conditional_t<std::is_same_v<Bare, at::IntArrayRef>, std::vector<long>, Bare> value;
  PlainArgument(Object object, bool convert) { from_python(object, convert, value); }
  auto& get() { return value; }
};

template <class Result, class... Parameters>
Object call_plain(Erased erased, [[maybe_unused]] const Object* arguments, [[maybe_unused]] bool convert) {
  const auto function = reinterpret_cast<Result (*)(Parameters...)>(erased);
  if constexpr (std::is_void_v<Result>) {
    [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      function(PlainArgument<Parameters>(arguments[kAt], convert).get()...);
    }(std::index_sequence_for<Parameters...>());
    return python_none();
  } else {
    return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      return to_python(function(PlainArgument<Parameters>(arguments[kAt], convert).get()...));
    }(std::index_sequence_for<Parameters...>());
  }
}

struct PlainModule {
  Functions& functions;
  std::string ignored_doc{};

  template <class Result, class... Parameters>
  PlainModule& def(const char* name, Result (*function)(Parameters...), const char* doc = "") {
    define_function(functions, name, doc, sizeof...(Parameters), call_plain<Result, Parameters...>,
                    reinterpret_cast<Erased>(function));
    return *this;
  }
  std::string& doc() { return ignored_doc; }
};

}  // namespace warpcheck

#ifndef WARPCHECK_BUILDING_BINDINGS
namespace torch {
template <class Function>
Function* wrap_pybind_function(Function* function) {
  return function;
}
}  // namespace torch

#define WARPCHECK_MODULE(name, variable)                                         \
  static void warpcheck_fill_module(warpcheck::PlainModule&);                    \
  extern "C" __attribute__((visibility("default"))) _object* PyInit_##name() {   \
    return warpcheck::create_module(#name, [](warpcheck::Functions& functions) { \
      warpcheck::PlainModule plain{functions};                                   \
      warpcheck_fill_module(plain);                                              \
    });                                                                          \
  }                                                                              \
  static void warpcheck_fill_module(warpcheck::PlainModule& variable)
#define PYBIND11_MODULE(name, variable) WARPCHECK_MODULE(name, variable)
#endif
