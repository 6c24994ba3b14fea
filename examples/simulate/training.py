"""The training loop of one rank.

The loop is a generator. At each all-reduce it yields the earliest time at which this rank could finish it, and on
resuming reads the time at which all ranks did from `collective_ends_ns`.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count
from math import prod

import h100
import operators
from kineto import Args, Trace
from model import FORWARD_FRAMES, TOKENS, VOCABULARY, Module, parameters
from operators import LONG, Input, Node, Op, scalars, shape_args
from rank import COMPUTE_STREAM, NCCL_STREAM, Block, Rank

LOADER_NS, TOKENIZE_NS, STRAGGLER_DELAY_NS = 450_000, 300_000, 4_000_000
BUCKET_BYTES = 25 * 2**20
EVALUATE = "autograd::engine::evaluate_function: "
LOSS = operators.compiled_cross_entropy((*TOKENS, VOCABULARY))
copy_to_bucket = cache(operators.copy_to_bucket)


def size_bytes(shape: operators.Shape) -> int:
    return prod(shape) * h100.BF16_BYTES


def train(
    rank: Rank, model: Module, steps: int, collective_ends_ns: list[int], trace: Trace | None = None
) -> Iterator[int]:
    trainer = Trainer(rank, model, collective_ends_ns)
    yield from trainer.step(0)  # A warm-up step fills the allocator's cache.
    with rank.recording(trace or Trace()), rank.frame("train.py(96): <module>"), rank.frame("train.py(58): main"):
        for number in range(1, steps + 1):
            yield from trainer.step(number)


class Trainer:
    def __init__(self, rank: Rank, model: Module, collective_ends_ns: list[int]) -> None:
        self.rank, self.model, self.collective_ends_ns = rank, model, collective_ends_ns
        self.collectives = count()
        self.sequence = 1
        self.tape: list[tuple[Node, int, Block]] = []  # node, sequence number, activation
        self.parameter_elements = sum(map(prod, parameters(model)))
        rank.allocate(4 * size_bytes((self.parameter_elements,)))  # Weights, gradient buckets and AdamW's two moments.

    def step(self, number: int) -> Iterator[int]:
        rank = self.rank
        with rank.annotation(f"ProfilerStep#{number}"):
            batch = self.load_batch()
            with rank.frame("train.py(31): train_step"):
                with (
                    rank.frame("nn.Module: DistributedDataParallel_0", module_id=0),
                    rank.annotation("DistributedDataParallel.forward"),
                ):
                    self.run(self.model)
                with rank.frame("train.py(24): compiled_loss"), rank.op("Torch-Compiled Region: 0/0"):
                    self.run(LOSS)
                with rank.frame("torch/_tensor.py(570): backward"):
                    rank.work(60_000)
                    rank.thread = rank.autograd_thread
                    yield from self.backward()
                    rank.thread = rank.main_thread
                self.optimize()
            rank.free(batch)
            self.log_loss()

    def load_batch(self) -> Block:
        rank = self.rank
        with (
            rank.frame("torch/utils/data/dataloader.py(728): __next__"),
            rank.annotation("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"),
        ):
            rank.work(LOADER_NS)
        with rank.frame("train.py(15): tokenize_batch"), rank.annotation("tokenize_batch"):
            rank.work(TOKENIZE_NS)
            if rank.index == rank.world_size // 2 > 0:
                rank.work(STRAGGLER_DELAY_NS, spread=0.03)
        tokens, tokens_bytes = Input(LONG, TOKENS), 8 * prod(TOKENS)
        with rank.op("aten::to", shape_args([tokens])), rank.op("aten::_to_copy", shape_args([tokens])):
            batch = rank.allocate(tokens_bytes)
            with rank.op("aten::copy_", shape_args([tokens, tokens, *scalars(False)])):
                rank.blocking_copy("Memcpy HtoD (Pageable -> Device)", tokens_bytes)
        return batch

    def run(self, part: Module | Op | h100.Kernel) -> None:
        rank = self.rank
        if isinstance(part, h100.Kernel):
            rank.launch(part)
        elif isinstance(part, Module):
            name = f"nn.Module: {part.kind}_{part.instance}"
            with rank.frame(name, module_id=part.instance), rank.frame(FORWARD_FRAMES[part.kind]):
                for member in part.body:
                    self.run(member)
        else:
            link: Args = {"Sequence number": self.sequence, "Fwd thread id": 0} if part.node else {}
            with rank.op(part.name, link | part.args) as start_ns:
                if part.node:
                    rank.trace.flow_start("fwdbwd", self.sequence, rank.thread.track, start_ns)
                    self.tape.append((part.node, self.sequence, rank.allocate(size_bytes(part.node.output))))
                    self.sequence += 1
                for child in part.body:
                    self.run(child)

    def backward(self) -> Iterator[int]:
        rank = self.rank
        gradient, bucket_elements = rank.allocate(size_bytes(())), 0
        while self.tape:
            node, sequence, activation = self.tape.pop()
            link: Args = {"Sequence number": sequence, "Fwd thread id": 1}
            with rank.op(EVALUATE + node.name, link):
                with rank.op(node.name, link) as start_ns:
                    rank.trace.flow_end("fwdbwd", sequence, rank.thread.track, start_ns)
                    spent_gradient, gradient = gradient, rank.allocate(size_bytes(node.input_gradient))
                    for op in node.body:
                        self.run(op)
                rank.free(spent_gradient)
                rank.free(activation)
            for parameter in node.parameters:
                with rank.op(EVALUATE + "torch::autograd::AccumulateGrad"):
                    self.run(copy_to_bucket(parameter))
                    bucket_elements += prod(parameter)
                    # The embedding's one parameter comes last, and flushes the bucket however full it is.
                    if size_bytes((bucket_elements,)) >= BUCKET_BYTES or not self.tape:
                        yield from self.all_reduce(bucket_elements)
                        bucket_elements = 0
        rank.free(gradient)
        with rank.op("record_param_comms", {"Collective name": "wait", "Process Group Name": "0"}):
            rank.wait_stream(COMPUTE_STREAM, NCCL_STREAM)

    def all_reduce(self, elements: int) -> Iterator[int]:
        rank = self.rank
        kernel, args = h100.all_reduce(elements, rank.world_size), collective_args(rank, elements)
        bucket: Args = {"Input type": ["TensorList"], "Input Dims": [[[elements]]]}
        with rank.op("c10d::allreduce_", bucket), rank.op("record_param_comms", args | bucket):
            rank.wait_stream(NCCL_STREAM, COMPUTE_STREAM)
            with rank.annotation("nccl:all_reduce", shape_args(operators.tensors((elements,)))):
                start_ns = rank.next_start_ns(NCCL_STREAM)
                yield start_ns + rank.jitter(kernel.duration_ns, 0.02)
                end_ns = self.collective_ends_ns[next(self.collectives)] + rank.jitter(1000, 1)
                rank.enqueue(kernel.launcher, "kernel", kernel.name, kernel.args | args, NCCL_STREAM, end_ns - start_ns)

    def optimize(self) -> None:
        rank = self.rank
        with rank.frame("torch/optim/optimizer.py(497): wrapper"), rank.annotation("Optimizer.step#AdamW.step"):
            rank.work(180_000)
            self.run(Op("aten::_fused_adamw_", [], [h100.fused_adamw(self.parameter_elements)]))
        with (
            rank.frame("torch/optim/optimizer.py(998): zero_grad"),
            rank.annotation("Optimizer.zero_grad#AdamW.zero_grad"),
        ):
            rank.work(50_000)

    def log_loss(self) -> None:
        rank, loss = self.rank, shape_args([Input("float")])
        with rank.frame("train.py(44): log_loss"):
            with rank.op("aten::item", loss), rank.op("aten::_local_scalar_dense", loss):
                rank.blocking_copy("Memcpy DtoH (Device -> Pinned)", 4)
            rank.work(40_000)


def collective_args(rank: Rank, elements: int) -> Args:
    size = rank.world_size
    # The profiler abbreviates long lists.
    members = range(size) if size <= 30 else [*range(29), "...", size - 1]
    return {
        "Collective name": "allreduce",
        "dtype": "BFloat16",
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "In split size": "[]",
        "Out split size": "[]",
        "Group size": size,
        "Global rank start": 0,
        "Global rank stride": 1,
        "Process Group Name": "0",
        "Process Group Description": "default_pg",
        "Process Group Ranks": f"[{', '.join(map(str, members))}]",
        "Rank": rank.index,
    }
