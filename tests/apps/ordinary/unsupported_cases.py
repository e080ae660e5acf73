import torch

torch.cuda.CUDAGraph().capture_begin()
