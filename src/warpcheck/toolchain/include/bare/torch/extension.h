// Stands in for torch's header in a source that only declares functions and lists them in a module.
// It must include nothing that the real one does not, or it would hide a missing include.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch {
using namespace at;
}
