// The parts of torch's headers that device code uses. They are quick to read, unlike the rest.
#pragma once

#include <c10/macros/Macros.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <type_traits>
#include <vector>

#include "device_basics.h"

namespace at {
using namespace c10;
}
namespace torch {
using namespace at;
}
