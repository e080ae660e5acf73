// The parts of libcu++ that are the standard library under another name.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

namespace cuda {
namespace std = ::std;
}
