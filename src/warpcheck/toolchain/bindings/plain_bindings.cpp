// The half of plain_bindings.h that needs pybind11.
#define WARPCHECK_BUILDING_BINDINGS
#include "plain_bindings.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>

namespace warpcheck {

// On this error pybind11 tries the next overload, and after the last raises its usual TypeError.
using WrongArguments = py::reference_cast_error;

#define WARPCHECK_CONVERSIONS(T)                                               \
  Object to_python(const T& value) { return py::cast(value).release().ptr(); } \
  void from_python(Object object, bool convert, T& value) {                    \
    py::detail::make_caster<T> caster;                                         \
    if (!caster.load(object, convert)) throw WrongArguments();                 \
    value = py::detail::cast_op<T&&>(std::move(caster));                       \
  }
WARPCHECK_PLAIN_TYPES(WARPCHECK_CONVERSIONS)

Object python_none() { return py::none().release().ptr(); }

Object python_tuple(std::initializer_list<Object> items) {
  py::list list;
  for (const Object item : items) list.append(py::reinterpret_steal<py::object>(item));
  return py::tuple(list).release().ptr();
}

struct Function {
  std::string name, doc;
  size_t arity;
  Caller caller;
  Erased address;
};

struct Functions : std::vector<Function> {};

void define_function(Functions& functions, const char* name, const char* doc, size_t arity, Caller caller,
                     Erased function) {
  functions.push_back({name, doc ? doc : "", arity, caller, function});
}

static void add_overload(py::module_& module, const Function& function, bool convert) {
  const auto call = [=](const py::args& arguments) {
    if (arguments.size() != function.arity) throw WrongArguments();
    try {
      const Object* items = PySequence_Fast_ITEMS(arguments.ptr());
      return py::reinterpret_steal<py::object>(function.caller(function.address, items, convert));
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(std::current_exception());
      throw py::error_already_set();
    }
  };
  module.def(function.name.c_str(), call, function.doc.c_str());
}

Object create_module(const char* name, void (*fill)(Functions& functions)) {
  try {
    py::module_ module = py::module_::create_extension_module(name, nullptr, new PyModuleDef());
    Functions functions;
    fill(functions);
    // As in pybind11, an overload that needs no conversion comes before all that do.
    for (const Function& function : functions) {
      const auto is_namesake = [&](const Function& other) { return other.name == function.name; };
      if (std::ranges::count_if(functions, is_namesake) > 1) add_overload(module, function, false);
    }
    for (const Function& function : functions) add_overload(module, function, true);
    return module.release().ptr();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
    return nullptr;
  }
}

}  // namespace warpcheck
