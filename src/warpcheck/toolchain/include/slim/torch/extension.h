// Stands in for torch's header in host code that needs neither pybind11 nor torch::nn. Their templates
// are instantiated even when unused, which no precompiled header saves.
// It must include nothing that the real one does not, or it would hide a missing include.
#pragma once

#include <ATen/core/grad_mode.h>
#include <torch/cuda.h>
#include <torch/types.h>
#include <torch/version.h>

#include <iostream>

namespace torch {
using NoGradGuard = at::NoGradGuard;
}
