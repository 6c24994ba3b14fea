"""Which kernels use Tensor Cores or AMD matrix cores, and which operators could. Both are told by name."""

import re

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.arrays import Mask
from torch_tb_profiler.trace.model import DeviceKind, Trace

_KERNELS = re.compile(
    "|".join(
        [
            # Volta to Ampere name the instruction's shape.
            r"[hs]884|[hsc]1688|i8816|16816|16832|hmma|imma|wmma",
            r"conv1x1|conv2d_c1_k1|direct_group|dgrad_1x1_stride_2x2|first_layer_wgrad_kernel",
            r"xmma_(gemm|implicit_gemm|sparse_conv|sparse_gemm|warp_specialized_implicit_gemm|[fdw]\w+_implicit_gemm)",
            # Hopper and Blackwell.
            r"nvjet|gmma|GMMA|UMMA|tensorop|(?<!Sub)TensorOp|tensor\d+x\d+x\d+|Sm(90|100|120)\w*(Tma|Gemm)|deep_gemm|^bmm_\w+_sm1\d\d",
            # Attention, and matrix products written in Triton.
            r"flash_(fwd|bwd)_(?!\w*(combine|convert|dot_do_o|clear))|FlashAttn(Fwd|Bwd)(Sm\d+)?\b|fmha(?!\w*(odo|convert|combine))",
            r"_sdpa_|attn_fwd|bwd_kernel_d[kq]|BatchPrefillWith|unified_attention|paged_attention_ll4mi_QKV",
            r"triton_tem_|matmul_kernel|_matmul_ogs|fused_moe_kernel|[Mm]arlin(?!_repack)|_gemm_a\w*\dw\w*\d",
            # AMD: Tensile names its matrix instruction; MIOpen and Composable Kernel say xdl or mfma.
            r"Cijk_\w*_MI\d+x|[Xx]dl|mfma|igemm_\w+_gtcx|ck_tile.*[Gg]emm|aiter::\w*(fmoe|gemm|mla_|pa_)",
        ]
    )
)
# cuBLAS and cuDNN give these the xmma prefix too, but they run on the ordinary cores.
_NOT_KERNELS = re.compile(r"_ffma_|_simt_")

_OPERATORS = re.compile(
    r"aten::(addbmm|addmm_?|_addmm_activation|addmv|addr|baddbmm|bmm|chain_matmul|linalg_multi_dot|linear|matmul|mm|mv"
    r"|prelu|_scaled_mm|_int_mm|_(scaled_)?grouped_mm|_?convolution|convolution_backward|conv[123]d|conv_tbc"
    r"|conv_transpose[123]d|(cudnn|miopen)_convolution(_transpose)?(_backward(_input|_weight)?)?"
    r"|(gru|lstm|rnn_relu|rnn_tanh)_cell|_thnn_fused_(gru|lstm)_cell"
    r"|_?scaled_dot_product_\w*attention\w*|_(flash|efficient|cudnn)_attention_(forward|backward))"
    r"|(Addbmm|Addmm|Addmv|Bmm|Mm|Mv|Convolution|CudnnConvolution|CudnnConvolutionTranspose)Backward0?"
)


def kernel_uses_tensor_cores(name: str) -> bool:
    return _KERNELS.search(name) is not None and _NOT_KERNELS.search(name) is None


@memoised
def uses_tensor_cores(trace: Trace) -> Mask:
    """Per device event."""
    device = trace.device
    is_kernel: Mask = device.kind == DeviceKind.KERNEL
    return is_kernel & trace.by_name(device.name, kernel_uses_tensor_cores, np.bool_)


@memoised
def is_listed(trace: Trace) -> Mask:
    """Per host event: whether it is an operator that has a Tensor Core implementation."""
    return trace.by_name(trace.host.name, lambda name: _OPERATORS.fullmatch(name) is not None, np.bool_)
