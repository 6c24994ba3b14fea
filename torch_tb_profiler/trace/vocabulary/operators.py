"""What operators' names say, and where their arguments stand."""

from torch_tb_profiler.trace.meanings import Formula, Signature, Tag

_TENSOR_CORE_OPERATOR = (
    r"aten::(addbmm|addmm_?|_addmm_activation|addmv|addr|baddbmm|bmm|chain_matmul|linalg_multi_dot|linear|matmul|mm|mv"
    r"|prelu|_scaled_mm|_int_mm|_(scaled_)?grouped_mm|_?convolution|convolution_backward|conv[123]d|conv_tbc"
    r"|conv_transpose[123]d|(cudnn|miopen)_convolution(_transpose)?(_backward(_input|_weight)?)?"
    r"|(gru|lstm|rnn_relu|rnn_tanh)_cell|_thnn_fused_(gru|lstm)_cell"
    r"|_?scaled_dot_product_\w*attention\w*|_(flash|efficient|cudnn)_attention_(forward|backward))"
    r"|(Addbmm|Addmm|Addmv|Bmm|Mm|Mv|Convolution|CudnnConvolution|CudnnConvolutionTranspose)Backward0?"
)
TAGS = {
    Tag.ATEN: r"aten::",
    Tag.EMPTY_TENSOR: r"aten::empty",
    Tag.TENSOR_CORE_OPERATOR: rf"({_TENSOR_CORE_OPERATOR})\Z",
    Tag.BACKEND_OPERATOR: r"aten::\w*(convolution|conv[123]d_forward|attention_forward|attention_backward)\Z",
}

_PRODUCT = Signature(Formula.PRODUCT)
_PRODUCT_WITH_BIAS = Signature(Formula.PRODUCT, first=1, bias=0)


def _attention(causal: int, *, heads_first: bool = True) -> Signature:
    return Signature(Formula.ATTENTION, causal=causal, heads_first=heads_first)


def _attention_backward(causal: int, *, heads_first: bool = True) -> Signature:
    """The output's gradient comes before the query."""
    return Signature(Formula.ATTENTION_BACKWARD, first=1, causal=causal, heads_first=heads_first)


SIGNATURES = {
    "aten::mm": _PRODUCT,
    "aten::bmm": _PRODUCT,
    "aten::mv": _PRODUCT,
    "aten::_int_mm": _PRODUCT,
    "aten::addmm": _PRODUCT_WITH_BIAS,
    "aten::addmm_": _PRODUCT_WITH_BIAS,
    "aten::_addmm_activation": _PRODUCT_WITH_BIAS,
    "aten::baddbmm": _PRODUCT_WITH_BIAS,
    "aten::addmv": _PRODUCT_WITH_BIAS,
    "aten::_scaled_mm": Signature(Formula.PRODUCT, bias=4),
    "aten::convolution": Signature(Formula.CONVOLUTION),
    "aten::_convolution": Signature(Formula.CONVOLUTION),
    "aten::convolution_backward": Signature(Formula.CONVOLUTION_BACKWARD),
    "aten::_scaled_dot_product_flash_attention": _attention(causal=4),
    "aten::_scaled_dot_product_flash_attention_for_cpu": _attention(causal=4),
    "aten::_scaled_dot_product_efficient_attention": _attention(causal=6),
    "aten::_scaled_dot_product_cudnn_attention": _attention(causal=6),
    "aten::_flash_attention_forward": _attention(causal=8, heads_first=False),
    "flash_attn::_flash_attn_forward": _attention(causal=5, heads_first=False),
    "aten::_scaled_dot_product_flash_attention_backward": _attention_backward(causal=11),
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward(causal=7),
    "aten::_scaled_dot_product_efficient_attention_backward": _attention_backward(causal=11),
    "aten::_scaled_dot_product_cudnn_attention_backward": _attention_backward(causal=14),
    "aten::_flash_attention_backward": _attention_backward(causal=11, heads_first=False),
    "flash_attn::_flash_attn_backward": _attention_backward(causal=11, heads_first=False),
}
