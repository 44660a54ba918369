"""Writes samples.npz: small layers, as each format's own library packs and reads them.

The tests need only that file. This needs PyTorch, accelerate, pydantic and loguru, and was run with
auto-gptq 0.7.1, autoawq 0.2.7.post3, compressed-tensors 0.21.0, gptqmodel 7.7.0 and
transformers 5.27.1.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import torch

ROWS, K = 32, 192


def without_initializers(*packages):
    """These import model code, which needs other releases of transformers and PyTorch."""
    for name in packages:
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))


def quantized_layer(bits, g_idx, zero_points=None):
    """A layer with weights on a grid, and that grid. AutoGPTQ cannot store a zero point of 0."""
    groups = int(g_idx.max()) + 1
    scales = ((1 + torch.rand(ROWS, groups)) / 2**bits).half().float()
    zeros = torch.randint(1, 2**bits, (ROWS, groups)).float()
    if zero_points:
        zeros = torch.tensor(zero_points).float()[zeros.long() % len(zero_points)]
    layer = torch.nn.Linear(K, ROWS, bias=False)
    layer.weight.data = (torch.randint(2**bits, (ROWS, K)) - zeros[:, g_idx]) * scales[:, g_idx]
    return layer, scales, zeros


def gptq(bits, group, is_shuffled):
    from auto_gptq.nn_modules.qlinear.qlinear_cuda import QuantLinear

    g_idx = ((torch.randperm(K) if is_shuffled else torch.arange(K)) // group).int()
    packed = QuantLinear(bits, group, K, ROWS, False)
    packed.pack(*quantized_layer(bits, g_idx), g_idx)
    packed.scales = packed.scales.half()
    arrays = {"scales": packed.scales, "zeros": packed.qzeros, "g_idx": packed.g_idx}
    return {"weights": packed.qweight, **arrays, "values": packed(torch.eye(K).half()).T}


def gptqmodel(version, bits, group):
    """It packs and reads version 2, and converts the zero points to save or to load version 1."""
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig
    from gptqmodel.utils import model

    torch.manual_seed(10 * version + bits)
    g_idx = (torch.randperm(K) // group).int()
    packed = TorchLinear(bits, group, False, True, K, ROWS)
    packed.pack_original(*quantized_layer(bits, g_idx, [0, 0, 1, 6, 2**bits - 1]), g_idx)
    if version == 1:
        model.convert_gptq_v2_to_v1_format_module(packed, QuantizeConfig(bits=bits))
    arrays = {"scales": packed.scales, "zeros": packed.qzeros.clone(), "g_idx": packed.g_idx}
    if version == 1:
        model.convert_gptq_v1_to_v2_format_module(packed, bits, torch.int32)
    return {"weights": packed.qweight, **arrays, "values": packed.dequantize_weight().T}


def awq(group):
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    layer, scales, zeros = quantized_layer(4, torch.arange(K) // group)
    packed = WQLinear_GEMM.from_linear(layer, 4, group, False, scales.T, zeros.T)
    values = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, group).T
    return {
        "weights": packed.qweight,
        "scales": packed.scales,
        "zeros": packed.qzeros,
        "values": values,
    }


def compressed(compressor, dtype, **options):
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
    from compressed_tensors.quantization.utils import calculate_qparams

    scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**options))
    weight = torch.randn(ROWS, K).to(dtype)
    groups = weight.reshape(ROWS, -1, options.get("group_size", K))
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), scheme.weights)
    state = compressor.compress(
        {"weight": weight, "weight_scale": scale, "weight_zero_point": zero}, scheme
    )
    names = {"weights": "weight_packed", "scales": "weight_scale", "zeros": "weight_zero_point"}
    arrays = {ours: state[theirs] for ours, theirs in names.items() if theirs in state}
    return arrays | {"values": compressor.decompress(state, scheme)["weight"]}


def gpt_oss():
    """transformers packs MXFP4 only with GPU kernels, but it reads any bytes."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.randint(256, (2, ROWS, K // 32, 16), dtype=torch.uint8)
    scales = torch.randint(118, 130, blocks.shape[:-1], dtype=torch.uint8)
    values = convert_moe_packed_tensors(blocks, scales).transpose(1, 2)
    return {"weights": blocks, "scales": scales, "values": values}


def main():
    without_initializers("auto_gptq", "awq", "awq.modules.linear", "gptqmodel", "gptqmodel.models")
    vars(sys.modules["gptqmodel"]).update(DEBUG_ON=False, DEVICE_THREAD_POOL=None)
    from compressed_tensors.compressors import MXFP4PackedCompressor, PackedQuantizationCompressor

    torch.manual_seed(0)
    integers, half = PackedQuantizationCompressor, torch.float16
    samples = {
        "gptq": gptq(4, 64, is_shuffled=False),
        "gptq_reordered": gptq(4, 32, is_shuffled=True),
        "gptq_int8": gptq(8, 128, is_shuffled=True),
        "awq": awq(96),
        "compressed": compressed(integers, half, num_bits=4, group_size=64),
        "compressed_zeros": compressed(integers, half, num_bits=4, group_size=32, symmetric=False),
        "compressed_int8": compressed(
            integers, half, num_bits=8, strategy="channel", symmetric=False
        ),
        "compressed_mxfp4": compressed(
            MXFP4PackedCompressor,
            torch.bfloat16,
            num_bits=4,
            type="float",
            group_size=32,
            scale_dtype=torch.uint8,
            zp_dtype=torch.uint8,
        ),
        "gpt_oss": gpt_oss(),
        "gptqmodel": gptqmodel(1, 4, 32),
        "gptqmodel_int8": gptqmodel(1, 8, 64),
        "gptqmodel_v2": gptqmodel(2, 4, 64),
        "gptqmodel_v2_int8": gptqmodel(2, 8, 128),
    }
    arrays = {
        f"{sample}.{name}": (x.half() if x.is_floating_point() else x).contiguous().numpy()
        for sample, tensors in samples.items()
        for name, x in tensors.items()
    }
    np.savez_compressed(Path(__file__).with_name("samples.npz"), **arrays)


if __name__ == "__main__":
    main()
