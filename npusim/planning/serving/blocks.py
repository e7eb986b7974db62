"""The blocks of a model as sequences of calls, for one chip. Collectives are not among them."""

import math
from functools import cache
from statistics import NormalDist

from npusim.base.dtypes import FLOAT32
from npusim.base.tensor import ceil_div
from npusim.planning.models.language_model import Model, Split
from npusim.planning.models.layers import Experts, Latent, Matrix, Mlp
from npusim.planning.models.precision import Precision
from npusim.planning.serving.costs import NOTHING, Cost
from npusim.planning.serving.kernel_times import kernel_times
from npusim.planning.serving.mixers import Mixers
from npusim.product import Product


class Blocks:
    """Each method covers all the model's layers. Layouts of one `tp` share the results."""

    def __init__(
        self, model: Model, product: Product, precision: Precision, is_exact: bool = False
    ) -> None:
        self.model, self.is_exact, self._precision = model, is_exact, precision
        stays_in_l2 = model.weight_bytes(precision) <= product.usable_l2_bytes
        self._kernels = kernel_times(product, precision.activations, stays_in_l2, is_exact)
        self._mixers = Mixers(self._kernels, precision.kv)
        self.dense, self.ends = cache(self._dense), cache(self._ends)
        self.decode, self.prefill = cache(self._decode), cache(self._prefill)
        self.mlp, self.routed = cache(self._mlp), cache(self._routed)

    def _quantised(self, rows: int, matrix: Matrix) -> Cost:
        dtype = self._precision.of(matrix.role).dtype
        if dtype and dtype.size_bytes == 1:
            return self._kernels.rowwise(rows, matrix.inputs, "aclnnDynamicQuant")
        return NOTHING

    def linear(self, rows: int, matrix: Matrix) -> Cost:
        inputs, outputs, role, copies = matrix
        if copies > 1:
            return self._kernels.by_head(rows, copies, inputs, outputs)
        product = self._kernels.linear(rows, inputs, outputs, self._precision.of(role))
        return product + self._quantised(rows, matrix)

    def _add_and_norm(self, tokens: int) -> Cost:
        rowwise, hidden = self._kernels.rowwise, self.model.hidden
        if self.model.layer_norm:
            return rowwise(tokens, hidden, "aclnnAdd") + rowwise(tokens, hidden, "aclnnLayerNorm")
        return rowwise(tokens, hidden, "aclnnAddRmsNorm")

    def _dense(self, tp: int, tokens: int) -> Cost:
        """Norms, projections and MLPs. Queries, keys and values come from one matmul."""
        model, rowwise = self.model, self._kernels.rowwise
        each = 2 * self._add_and_norm(tokens)
        each += sum(self.linear(tokens, matrix) for matrix in model.side_matrices)
        if (streams := model.streams) > 1:
            # Each block weighs the streams, reads their sum, and mixes its result into them.
            width = streams * model.hidden
            mixing = rowwise(tokens, width, "aclnnRmsNorm") + 2 * rowwise(tokens, width, "aclnnMul")
            each += 2 * (mixing + rowwise(tokens, streams * streams, "aclnnSoftmax", FLOAT32))
        cost = each * len(model.layers)
        for layer, count in model.kinds.items():
            mixer = layer.mixer
            own = self._mixers.around(mixer, tp, tokens, not model.positions)
            # A latent is expanded or absorbed, which depends on the kind of step.
            for matrix in mixer.matrices(model.hidden, tp)[isinstance(mixer, Latent) :]:
                own = own + self.linear(tokens, matrix)
            if layer.norms > 2:
                own = own + (layer.norms - 2) * rowwise(tokens, model.hidden, "aclnnRmsNorm")
            if isinstance(layer.feed_forward, Mlp):
                own = own + self.mlp(layer.feed_forward, tp, tokens)
            cost += count * own
        return cost

    def _mlp(self, mlp: Mlp, tp: int, tokens: int) -> Cost:
        up, down = mlp.matrices(self.model.hidden, tp)
        active = self._kernels.rowwise(
            tokens, up.outputs, "aclnnSwiGlu" if mlp.gated else "aclnnGelu"
        )
        return self.linear(tokens, up) + active + self.linear(tokens, down)

    def _decode(self, tp: int, sequences: int, queries: int, context: int) -> Cost:
        cost = NOTHING
        for mixer, count in self.model.mixers.items():
            cost = cost + count * self._mixers.decode(mixer, tp, sequences, queries, context)
        return cost

    def _prefill(self, tp: int, prompts: int, past: int, new: int) -> Cost:
        cost = NOTHING
        for mixer, count in self.model.mixers.items():
            own = self._mixers.prefill(mixer, tp, prompts, past, new)
            if isinstance(mixer, Latent) and not mixer.chosen:
                expansion = mixer.matrices(self.model.hidden, tp)[0]
                own = own + self.linear(prompts * (past + new), expansion)
            cost = cost + count * own
        return cost

    def experts(self, block: Experts, split: Split, own: int, tokens: int, skew: float) -> Cost:
        """One layer on its busiest chip, whose rank has `own` of the `tokens`."""
        hidden, kernels = self.model.hidden, self._kernels
        held = ceil_div(own, split.tp // split.shared_tp)
        cost = self.linear(held, Matrix(hidden, block.count, "wide"))
        cost += kernels.choose_experts(held, block.count, block.active)
        cost += kernels.sort_and_sum(held, hidden, block.active)
        if block.shared:
            cost += self.mlp(block.shared, split.shared_tp, held)
        busy, rows = busiest_chip(block, split.ep, tokens, skew)
        return cost + self.routed(block.each, split.expert_tp, busy, ceil_div(rows, busy))

    def _routed(self, mlp: Mlp, tp: int, experts: int, rows: int) -> Cost:
        up, down = mlp.matrices(self.model.hidden, tp)
        cost = self._kernels.rowwise(experts * rows, up.outputs, "aclnnSwiGlu")
        # The tokens were quantised as they were sorted.
        cost = cost + self._quantised(experts * rows, down)
        for matrix in (up, down):
            cost += self._kernels.grouped(experts, rows, *matrix[:2], self._precision.of(mlp.role))
        return cost

    def _ends(self, tp: int, tokens: int, sampled: int) -> Cost:
        """The embedding, the head, and drawing tokens from the softmax of the logits."""
        hidden, vocabulary, kernels = self.model.hidden, self.model.vocabulary, self._kernels
        head = Matrix(hidden, ceil_div(vocabulary, tp), "wide")
        cost = kernels.embed(tokens, hidden, head.outputs) + self._add_and_norm(tokens)
        for op in ("aclnnSoftmax", "aclnnMul", "aclnnArgMax"):
            cost += kernels.rowwise(sampled, vocabulary, op, FLOAT32)
        return cost + self.linear(sampled, head)


def busiest_chip(block: Experts, ep: int, tokens: int, skew: float) -> tuple[int, int]:
    """The experts that have work on the busiest of `ep` chips, and their rows in all.

    Tokens choose at random among experts whose popularity has a relative deviation of `skew`.
    A skew of 0 stands for routing that is forced to be even.
    """
    own = ceil_div(block.count, ep)
    each = tokens * block.active / block.count
    if not skew:
        rows = math.ceil(own * each)
        return min(own, rows), rows
    # The expected largest of so many normal draws, in deviations, by Blom's rule.
    lead = NormalDist().inv_cdf((ep - 0.375) / (ep + 0.25))
    mean = min(own * each + lead * math.sqrt(own * (each + (skew * each) ** 2)), tokens * own)
    rows = min(max(1, round(mean)), tokens * block.active)
    idle = (1 - block.active / block.count) ** tokens
    busy = own * (1 - idle) + lead * math.sqrt(own * idle * (1 - idle))
    return max(1, min(own, rows, round(busy))), rows
