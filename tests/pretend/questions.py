# ruff: noqa: E501
"""Questions to torch and CuPy whose answers can steer a library's host code.

answers.json has a real GPU's. To remake it, run this on an H100:

    python tests/pretend/questions.py > tests/pretend/answers.json
"""

import copy
import io
import json
import warnings

import cupy as cp
import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

# Each of these is asked with `x` as a transposed matrix, and as a permuted array of three axes.
OF_ANY = """
x * 2; x + x.contiguous(); x.contiguous() + x; x.exp(); x.float(); x > 0; x.clone(); -x; x.clamp(0, 1)
x.masked_fill(x > 0, 0); torch.where(x > 0, x, 1.0); x.lerp(x, 0.5); x.nan_to_num(); x ** 2; 2 / x
F.silu(x); F.gelu(x); F.relu(x); F.leaky_relu(x); F.softplus(x); F.logsigmoid(x); F.hardtanh(x)
F.glu(x); F.elu(x); F.mish(x); F.hardswish(x); F.prelu(x, new(1)); F.rrelu(x); F.dropout(x, 0.1)
x.softmax(0); x.log_softmax(-1); x.sum(0); x.mean(-1, keepdim=True); x.amax(1); x.max(0); x.argmax(0)
x.var(0); x.norm(dim=0); x.logsumexp(0); x.prod(0); x.any(0); x.aminmax(dim=0); x.float().median(0)
x.cumsum(0); x.cumprod(-1); x.cummax(0); x.logcumsumexp(0); x.sort(0); x.argsort(); x.topk(2, 0)
x.kthvalue(2, 0); x.flip(0); x.roll(1); x.roll(1, 1); x.tril(); x.triu(1); x.diff(); x.rot90()
x.repeat(2, 1, 1); x.repeat_interleave(2, 0); torch.cat([x, x]); torch.stack([x, x], -1); x.tile(2)
F.pad(x, (0, 3)); F.pad(x, (1, 1), "replicate"); F.pad(x, (1, 1), "reflect"); x[ids]; x[..., ids]
x[:, ids]; x[ids, ids]; x.index_select(1, ids); x.gather(0, like(x)); x.scatter(0, like(x), x)
x.scatter_add(0, like(x), x); x.index_put((ids,), x[:2]); x.index_add(0, ids, x[:2]); x.take(ids)
x.index_copy(0, ids, x[:2]); x.index_fill(0, ids, 1); x.take_along_dim(like(x), 0); x.flatten()
x.masked_scatter(x > 0, x); x.slice_scatter(x[:1], 0, 0, 1); x.select_scatter(x[0], 0, 0); x.diag_embed()
torch.empty_like(x); torch.randn_like(x); torch.zeros_like(x[..., ::2]); x.new_ones(x.shape)
torch.bernoulli(x.sigmoid()); x[..., ::2] * 2; x[:1].expand(x.shape) + 1; x[:1].expand(x.shape).clone()
F.layer_norm(x, x.shape[-1:]); F.rms_norm(x, x.shape[-1:], new(x.shape[-1])); F.normalize(x)
x @ x.mT; F.linear(x, new(8, x.shape[-1])); torch.einsum("...i,...i->...", x, x); x.mT @ x
F.mse_loss(x, x, reduction="none"); F.smooth_l1_loss(x, x, reduction="none"); F.embedding(like(x), new(4, 2))
F.binary_cross_entropy_with_logits(x, x, reduction="none"); F.one_hot(like(x), 2); torch.ones_like(x).nonzero()
torch.fft.rfft(x.float()); torch.fft.fft(x.float(), dim=0); torch.fft.irfft(x.float()); torch.fft.fft2(x.float())
torch.complex(x.float(), x.float()); torch.polar(x.float(), x.float()); torch.bucketize(x, new(3))
torch.isin(like(x), ids); x.cpu(); x.cpu().cuda(); x.float().frexp(); x.to(torch.float8_e4m3fn); x.renorm(2, 0, 1)
grad(torch.sin, x); grad(F.silu, x); grad(F.gelu, x); grad(lambda t: t.softmax(-1), x); grad(F.glu, x)
grad(lambda t: t[1:], x); grad(lambda t: t[ids], x); grad(lambda t: t.sum(0), x); grad(F.dropout, x)
grad(lambda t: F.layer_norm(t, t.shape[-1:]), x); grad(lambda t: F.rms_norm(t, t.shape[-1:]), x)
grad(lambda t: t @ new(t.shape[-1], 8), x); grad(lambda t: t.log_softmax(0), x); grad(F.logsigmoid, x)
"""
# `c` is an image with its channels last, and `s` a sequence with them last.
OF_IMAGES = """
F.conv2d(c, new(8, 8, 3, 3)); F.conv2d(c, new(8, 1, 3, 3), groups=8); F.conv2d(c.double(), new(8, 8, 1, 1).double())
F.conv_transpose2d(c, new(8, 8, 2, 2)); F.conv1d(s, new(8, 8, 3)); F.conv1d(s, new(8, 1, 3), groups=8)
F.conv3d(c[:, :, None].contiguous(memory_format=torch.channels_last_3d), new(8, 8, 1, 3, 3))
F.group_norm(c, 2); F.group_norm(s, 2); F.instance_norm(c); F.batch_norm(c, None, None, training=True)
F.batch_norm(s, new(8), new(8)); F.local_response_norm(c, 2); F.avg_pool2d(c, 2); F.max_pool2d(c, 2)
F.avg_pool1d(s, 2); F.max_pool1d(s, 2); F.adaptive_avg_pool2d(c, 1); F.adaptive_avg_pool2d(c, 3)
F.adaptive_max_pool2d(c, 3); F.interpolate(c, scale_factor=2); F.interpolate(c[:, :3], 5, mode="bilinear")
F.interpolate(c, 5, mode="bicubic"); F.interpolate(c, 5, mode="bilinear", antialias=True); F.interpolate(s, 7)
F.interpolate(c, 5, mode="nearest-exact"); F.interpolate(s, 7, mode="linear"); F.pixel_shuffle(c, 2)
F.pixel_unshuffle(c, 2); F.channel_shuffle(c, 2); F.pad(c, (1,) * 4); F.pad(c, (1,) * 4, "reflect")
F.pad(c, (1,) * 4, "replicate"); F.pad(c, (1,) * 4, "circular"); F.unfold(c, 2); F.dropout2d(c)
F.grid_sample(c, new(2, 4, 4, 2)); torch.cat([c, c], 1); torch.cat([c, c.contiguous()]); c.softmax(1)
c.mean((2, 3), keepdim=True); c.sum(0, keepdim=True); c.roll(1, 2); c.flip(3); c[ids]; c.index_select(1, ids)
F.layer_norm(c, c.shape[-1:]); F.rms_norm(c, c.shape[-1:]); c.cumsum(1); c.tril(); c.repeat(1, 2, 1, 1)
grad(lambda t: F.conv2d(t, new(8, 8, 3, 3)), c); grad(lambda t: F.group_norm(t, 2), c)
grad(lambda t: F.max_pool2d(t, 2), c); grad(lambda t: F.interpolate(t, scale_factor=2), c)
grad(lambda t: F.avg_pool2d(t, 2), c); grad(lambda t: F.batch_norm(t, None, None, training=True), c)
"""
# `q` has its heads first, and `p` its tokens.
OF_HEADS = """
sdpa(q, q, q); sdpa(p, p, p, is_causal=True); sdpa(p, q, q); sdpa(q, p, p); sdpa(p[:, :, :1], q, q)
sdpa(q.float(), q.float(), q.float()); sdpa(q.double(), q.double(), q.double()); sdpa(q[0], q[0], q[0])
sdpa(q, q, q, new(q.shape[2], q.shape[2])); sdpa(q, q[:, :2], q[:, :2], enable_gqa=True); sdpa(q, q, q[..., :32])
sdpa(p.float(), p[:, :2].float(), p[:, :2].float(), enable_gqa=True); sdpa(*[p[..., :20]] * 3); sdpa(*[q[..., :20]] * 3)
sdpa(*[q.repeat(1, 1, 1, 4)] * 3); sdpa(*[q.repeat(1, 1, 1, 8)] * 3); sdpa(*[p[..., ::2]] * 3); sdpa(q, q, q, dropout_p=0.1)
sdpa(q, q[:, :, :1], q[:, :, :1]); sdpa(q[:, :, :1], q, q); sdpa(q[:, :, :8], q, q, is_causal=True)
only("MATH", p); only("FLASH_ATTENTION", q); only("EFFICIENT_ATTENTION", q); only("CUDNN_ATTENTION", p)
only("FLASH_ATTENTION", q.float()); grad(lambda t: sdpa(t, t, t), p); grad(lambda t: sdpa(q, t, q), q)
grad(lambda t: sdpa(t, t, t), q.float()); torch.nn.MultiheadAttention(64, 4).to(q)(q[0], q[0], q[0])
torch.mm(q[0, 0], q[0, 0].T, out_dtype=torch.float32); torch._int_mm(*[q[0].flatten(0, 1)[:64].to(torch.int8)] * 2)
torch._scaled_mm(eight(q[0, 0]), eight(q[0, 0]).T, *[new(1).float()[0]] * 2, out_dtype=q.dtype)
torch.linalg.inv(q[0, 0, :8, :8].float()); torch.linalg.qr(q[0, 0].float()); torch.linalg.svd(q[0, 0].float(), False)
torch.multinomial(q[0, 0].softmax(-1), 2); torch.cdist(q[0].float(), q[0].float()); ids.bincount().tolist()
"""
# `a` is float32, and `h` bfloat16.
UNDER_AUTOCAST = """
F.linear(a, a); a.mm(a); torch.linalg.matmul(a, a); torch.tensordot(a, h); torch.kron(a, a)
torch.addmm(h, a, a); torch.linalg.multi_dot([a, a, a]); a.matrix_power(2); F.bilinear(h, h, a[None])
h.exp(); h.log(); h.rsqrt(); h.sqrt(); h.tanh(); h.pow(3); h.reciprocal(); h.erfinv(); h.arcsin(); h + a
h.sum(); h.sum(dtype=torch.half); h.prod(); h.cumsum(0); h.norm(); h.std(); h.log_softmax(0); h.logsumexp(0)
F.layer_norm(h, [8]); F.softmin(h, 0); F.gelu(h); F.cosine_similarity(h, h); F.mse_loss(h, h); h.dist(h)
F.kl_div(h, h); F.binary_cross_entropy(h.sigmoid(), h.sigmoid()); F.triplet_margin_loss(h, h, h); F.l1_loss(h, h)
F.conv1d(a[None], a[..., None]); F.interpolate(h[None], 4); torch.cat([a, h]); h.atan2(a); h[0].dot(a[0])
h.scatter_add(0, like(h), a); torch.nn.GRUCell(8, 8).cuda()(a); torch.nn.MultiheadAttention(8, 2).cuda()(a, a, a)
a.double() @ a.double(); a.cpu() @ a.cpu(); torch.mm(a, a, out=torch.empty_like(a)); grad(lambda t: t @ t, a)
torch.nn.TransformerEncoderLayer(8, 2, 8).cuda()(a); torch.is_autocast_enabled(); torch.special.log_softmax(h, 0)
"""
OF_THE_API = """
torch.device(0); a.device; a.get_device(); a.type(); a.type("torch.FloatTensor"); a.to(0); a.is_cpu; a.numpy()
a + a.cpu(); a @ a.cpu(); a + a.cpu()[0, 0]; a.cpu()[ids]; a[ids.cpu()]; np.asarray(a); a.pin_memory(); a.is_pinned()
a.cpu().pin_memory().is_pinned(); a.cpu().is_pinned(); a.new_tensor([1]); a.new(3); torch.as_tensor(a, device="cpu")
torch.tensor(a); torch.asarray(a); torch.zeros_like(a, device="cpu"); a.cpu().type_as(a); a.cpu().to(a); a.data
copy.deepcopy(a); saved(a); saved(a, map_location="cpu"); saved(a.cpu(), map_location="cuda"); repr(ids)
torch.nn.Parameter(a); torch.nn.Linear(2, 2).to(0).bias; a.untyped_storage().is_cuda; a.__dlpack_device__()[0] == 2
a.untyped_storage().data_ptr() == a.data_ptr(); isinstance(a, torch.cuda.FloatTensor); isinstance(a, torch.FloatTensor)
torch.zeros(2, device="cuda:9"); torch.cuda.device_count(); torch.accelerator.current_accelerator(); torch.cuda.LongTensor([1])
torch.cuda.current_stream().query(); torch.cuda.Stream() == torch.cuda.Stream(); torch.cuda.Stream(priority=-1).priority
isinstance(torch.cuda.current_stream(), torch.Stream); torch.cuda.current_stream().device; torch.cuda.Event().query()
torch.cuda.memory_allocated() > 0
captured(torch.cuda.is_current_stream_capturing); captured(lambda: torch.cuda.current_stream().cuda_stream != 0)
torch.rand(2, device="cuda", generator=torch.Generator("cuda")); torch.rand(2, device="cuda", generator=torch.Generator())
torch.Generator("cuda").device.type; torch.cuda.get_rng_state().shape; torch.backends.cuda.flash_sdp_enabled()
torch.cuda.get_device_properties(0).warp_size; torch.cuda.is_bf16_supported(); torch.backends.cudnn.version() > 90000
torch.ones(9, 20000).sum().item(); torch.arange(5, device="cuda").flip(0).tolist(); like(a) @ like(a); a.to_sparse().device
torch.from_dlpack(torch.utils.dlpack.to_dlpack(a)); torch.as_tensor(cp.ones((2, 3)).T, device="cuda"); cp.asarray(a.T)
"""
# Each is asked with `x` as a transposed matrix, and as a permuted array.
OF_CUPY = """
x + x; cp.exp(x); x.copy(); cp.copy(x); x.astype("f2"); cp.array(x); cp.asarray(x); cp.ones_like(x); x.clip(0, 1)
x.sum(0); x.max(-1); x.mean(0, keepdims=True); x.var(0); x.argmax(0); x.any(0); x.cumsum(0); cp.median(x, 0)
cp.sort(x); cp.sort(x, 0); cp.argsort(x, 0); cp.flip(x, 0); cp.roll(x, 1, 0); cp.pad(x, 1); cp.triu(x); cp.diff(x)
cp.concatenate([x, x], 1); cp.stack([x, x]); cp.tile(x, 2); cp.repeat(x, 2, 0); x[i]; x[:, i]; x[..., i]; x.take(i, 1)
cp.where(x > 0, x, 0); x.round(); cp.nan_to_num(x); x.ravel(); x @ x.swapaxes(-1, -2); cp.einsum("...i,...i", x, x)
cp.fft.fft(x); cp.fft.fft(x, axis=0); cp.fft.rfft2(x); cp.asarray(x.get()); cp.asarray(np.ones(x.shape).T); x.get()
cp.asfortranarray(x); cp.broadcast_to(x, (2, *x.shape)); cp.linalg.norm(x, axis=0); cp.nonzero(x); x * np.float64(2)
cp.take_along_axis(x, cp.zeros(x.shape, "i"), 0); cp.delete(x, 0, 0); cp.append(x, x, 0); np.asarray(x); x + x.get()
x.astype("i").sum(); x.astype("f2").mean(); x.astype("u1") + 300.0; cp.random.normal(size=x.shape); cp.isclose(x, x)
"""


def new(*shape):
    return torch.rand(shape, device="cuda", dtype=torch.bfloat16)


def like(tensor):
    return torch.zeros_like(tensor, dtype=torch.long)


def eight(tensor):
    return tensor.to(torch.float8_e4m3fn)


def grad(function, tensor):
    result = function(leaf := tensor.detach().requires_grad_())
    return torch.autograd.grad(result, leaf, torch.ones_like(result))[0]


def only(backend, tensor):
    with sdpa_kernel(getattr(SDPBackend, backend)):
        return F.scaled_dot_product_attention(tensor, tensor, tensor)


def saved(tensor, **options):
    torch.save(tensor, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, **options)


def captured(function):
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        return function()


def described(value):
    """A stride of an axis with one element addresses nothing, and is left out."""
    if isinstance(value, tuple | list):
        return ", ".join(map(described, value))
    if isinstance(value, torch.Tensor):
        place, strides = value.device.type, value.stride()
    elif isinstance(value, np.ndarray | cp.ndarray):
        place = "cuda" if isinstance(value, cp.ndarray) else "cpu"
        strides = [stride // value.itemsize for stride in value.strides]
    else:
        return str(value)
    used = [stride for stride, extent in zip(strides, value.shape, strict=True) if extent > 1]
    return f"{place} {str(value.dtype).removeprefix('torch.')} {[*value.shape]} {used}"


def ask(answers, label, questions, **names):
    names |= {"sdpa": F.scaled_dot_product_attention, "copy": copy}
    for question in questions.strip().replace("\n", "; ").split("; "):
        try:
            answer = described(eval(question, {**globals(), **names}))
        except Exception as error:
            answer = f"raises {type(error).__name__}"
        answers[f"{label}: {question}"] = answer


def main():
    warnings.simplefilter("ignore")
    answers, ids = {}, torch.arange(2, device="cuda")
    for size, n in ("small", 16), ("large", 128):  # the pretend GPU skips large work
        ask(answers, f"{size} matrix", OF_ANY, x=new(n, 6 * n).T, ids=ids)
        ask(answers, f"{size} array", OF_ANY, x=new(n, 6, n + 2).permute(2, 0, 1), ids=ids)
        c, s = new(2, n, n, 8).permute(0, 3, 1, 2), new(2, n * n, 8).mT
        ask(answers, f"{size} image", OF_IMAGES, c=c, s=s, ids=ids)
        q, p = new(2, 4, 2 * n, 64), new(2, 2 * n, 4, 64).transpose(1, 2)
        ask(answers, f"{size} heads", OF_HEADS, q=q, p=p, ids=ids)
    with torch.autocast("cuda", torch.bfloat16):
        ask(answers, "autocast", UNDER_AUTOCAST, a=new(8, 8).float(), h=new(8, 8))
    for label, x in (
        ("matrix", cp.ones((4, 6), "f").T),
        ("array", cp.ones((4, 6, 8), "f").transpose(2, 0, 1)),
    ):
        ask(answers, f"cupy {label}", OF_CUPY, x=x, i=cp.arange(2))
    ask(answers, "api", OF_THE_API, a=new(4, 4).float(), ids=ids)
    print(json.dumps(answers, indent=0))


if __name__ == "__main__":
    main()
