// The part of TVM-FFI that a solution's binding uses: tensor views, checks, the stream and the export.
// The real library would see the emulator's tensors as the CPU's. `tvm_ffi.py` is the calling side.
#pragma once
#include <cstdint>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>

enum DLDeviceType { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3, kDLROCM = 10, kDLCUDAManaged = 13 };
enum DLDataTypeCode {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLBool = 6,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e5m2 = 12
};
struct DLDevice {
  DLDeviceType device_type;
  int32_t device_id;
};
struct DLDataType {
  uint8_t code, bits;
  uint16_t lanes;
};
inline bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
inline bool operator!=(DLDataType a, DLDataType b) { return !(a == b); }
inline std::ostream& operator<<(std::ostream& out, DLDataType type) {
  return out << "dtype(code " << int(type.code) << ", " << int(type.bits) << " bits)";
}
using TVMFFIStreamHandle = void*;

namespace tvm::ffi {

class ShapeView {
 public:
  ShapeView(const int64_t* data, size_t size) : data_(data), size_(size) {}
  const int64_t* data() const { return data_; }
  const int64_t* begin() const { return data_; }
  const int64_t* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  int64_t operator[](size_t axis) const { return data_[axis]; }
  int64_t Product() const {
    int64_t product = 1;
    for (int64_t each : *this) product *= each;
    return product;
  }

 private:
  const int64_t* data_;
  size_t size_;
};

// It reads the words: address, device, dtype's code, dtype's bits, rank, sizes, strides.
class TensorView {
 public:
  explicit TensorView(const int64_t* words) : words_(words) {}
  void* data_ptr() const { return reinterpret_cast<void*>(words_[0]); }
  DLDevice device() const { return {kDLCUDA, int32_t(words_[1])}; }
  DLDataType dtype() const { return {uint8_t(words_[2]), uint8_t(words_[3]), 1}; }
  int32_t ndim() const { return int32_t(words_[4]); }
  int32_t dim() const { return ndim(); }
  ShapeView shape() const { return {words_ + 5, size_t(ndim())}; }
  ShapeView sizes() const { return shape(); }
  ShapeView strides() const { return {words_ + 5 + ndim(), size_t(ndim())}; }
  int64_t size(int64_t axis) const { return shape()[axis < 0 ? axis + ndim() : axis]; }
  int64_t stride(int64_t axis) const { return strides()[axis < 0 ? axis + ndim() : axis]; }
  int64_t numel() const { return shape().Product(); }
  uint64_t byte_offset() const { return 0; }
  bool is_contiguous() const { return IsContiguous(); }
  bool IsContiguous() const {
    int64_t dense = 1;
    for (int axis = ndim() - 1; axis >= 0; dense *= size(axis--))
      if (size(axis) != 1 && stride(axis) != dense) return false;
    return true;
  }

 private:
  const int64_t* words_;
};
using Tensor = TensorView;

}  // namespace tvm::ffi

namespace warpcheck_ffi {

inline void* stream = nullptr;
inline std::string last_error;

struct Thrower {
  std::ostringstream text;
  ~Thrower() noexcept(false) { throw std::runtime_error(text.str()); }
};

// Each argument starts with a word that tells its kind.
enum Kind : int64_t { kEnd, kTensor, kInteger, kReal };

template <typename T>
T take(const int64_t*& words) {
  const int64_t kind = *words++, *own = words;
  if constexpr (std::is_same_v<T, tvm::ffi::TensorView>) {
    if (kind != kTensor)
      throw std::runtime_error("TypeError: the entry point takes a tensor where it is given none");
    words += 5 + 2 * own[4];
    return T(own);
  } else {
    static_assert(std::is_arithmetic_v<T>, "warpcheck_ffi passes only tensors and numbers");
    if (kind != kInteger && !(kind == kReal && std::is_floating_point_v<T>))
      throw std::runtime_error("TypeError: the entry point takes a number where it is given something else");
    double real;
    std::memcpy(&real, words++, sizeof real);
    return kind == kReal ? T(real) : T(*own);
  }
}

template <typename Result, typename... Parameters>
const char* call(Result (*function)(Parameters...), const int64_t* words, void* current) {
  static_assert(std::is_void_v<Result>, "warpcheck_ffi calls only entry points that fill destinations");
  stream = current;
#if defined(WARPCHECK_INLINE) && !defined(WARPCHECK_TORCH)  // On the emulator.
  warpcheck::caller_catches = true;
#endif
  try {
    // Braces evaluate from left to right.
    std::tuple<std::decay_t<Parameters>...> arguments{take<std::decay_t<Parameters>>(words)...};
    if (*words != kEnd) throw std::runtime_error("TypeError: the entry point takes too few arguments");
    std::apply(function, arguments);
    return nullptr;
  } catch (const std::exception& error) {
    return (last_error = error.what()).c_str();
  }
}

}  // namespace warpcheck_ffi

inline TVMFFIStreamHandle TVMFFIEnvGetStream(int32_t, int32_t) { return warpcheck_ffi::stream; }

#define TVM_FFI_THROW(kind) ::warpcheck_ffi::Thrower().text << #kind ": "
#define TVM_FFI_LOG_AND_THROW(kind) TVM_FFI_THROW(kind)
#define TVM_FFI_CHECK(holds, kind) \
  if (!(holds)) TVM_FFI_THROW(kind) << "Check failed: " #holds ". "
#define TVM_FFI_ICHECK(holds) TVM_FFI_CHECK(holds, InternalError)
#define TVM_FFI_ICHECK_EQ(a, b) TVM_FFI_ICHECK((a) == (b))
#define TVM_FFI_ICHECK_NE(a, b) TVM_FFI_ICHECK((a) != (b))
#define TVM_FFI_ICHECK_LT(a, b) TVM_FFI_ICHECK((a) < (b))
#define TVM_FFI_ICHECK_LE(a, b) TVM_FFI_ICHECK((a) <= (b))
#define TVM_FFI_ICHECK_GT(a, b) TVM_FFI_ICHECK((a) > (b))
#define TVM_FFI_ICHECK_GE(a, b) TVM_FFI_ICHECK((a) >= (b))
#define TVM_FFI_ICHECK_NOTNULL(pointer) TVM_FFI_ICHECK((pointer) != nullptr)
#define TVM_FFI_DLL_EXPORT_TYPED_FUNC(name, function)                               \
  extern "C" const char* warpcheck_ffi_##name(const int64_t* words, void* stream) { \
    return ::warpcheck_ffi::call(+(function), words, stream);                       \
  }
