// The half of plain_bindings.h that needs pybind11.
#define WARPCHECK_BUILDING_BINDINGS
#include "plain_bindings.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace warpcheck {

// On this error pybind11 tries the next overload, and after the last raises its usual TypeError.
using WrongArguments = py::reference_cast_error;

#define WARPCHECK_CONVERSIONS(T)                                               \
  Object to_python(const T& value) { return py::cast(value).release().ptr(); } \
  void from_python(Object object, T& value) {                                  \
    py::detail::make_caster<T> caster;                                         \
    if (!caster.load(object, /*convert=*/true)) throw WrongArguments();        \
    value = py::detail::cast_op<T&&>(std::move(caster));                       \
  }
WARPCHECK_PLAIN_TYPES(WARPCHECK_CONVERSIONS)

Object python_none() { return py::none().release().ptr(); }

Object python_tuple(std::initializer_list<Object> items) {
  py::list list;
  for (const Object item : items) list.append(py::reinterpret_steal<py::object>(item));
  return py::tuple(list).release().ptr();
}

void define_function(Object module, const char* name, const char* doc, size_t arity, Caller caller,
                     Erased function) {
  const auto call = [=](const py::args& arguments) {
    if (arguments.size() != arity) throw WrongArguments();
    try {
      return py::reinterpret_steal<py::object>(caller(function, PySequence_Fast_ITEMS(arguments.ptr())));
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(std::current_exception());
      throw py::error_already_set();
    }
  };
  py::reinterpret_borrow<py::module_>(module).def(name, call, doc);
}

Object create_module(const char* name, void (*fill)(Object module)) {
  try {
    py::module_ module = py::module_::create_extension_module(name, nullptr, new PyModuleDef());
    fill(module.ptr());
    return module.release().ptr();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
    return nullptr;
  }
}

}  // namespace warpcheck
