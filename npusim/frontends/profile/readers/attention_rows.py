"""Rows of fused attention: finding [batch, head, position, feature] in the recorded shapes."""

from math import gcd, prod

from npusim.base.errors import InputError, require
from npusim.base.tensor import Shape, Tensor, round_up
from npusim.frontends.profile.placing import Placed, reads
from npusim.ops.call_plan import Plan
from npusim.ops.cube.attention_ops import cache_diagonal

# The mask that stands for a causal one of any size.
_CAUSAL_MASK = (2048, 2048)
_LAYOUTS = ("BNSD", "BSND", "SBND", "BSH", "SBH", "TND", "NTD")
_USUAL_FEATURES = 128
_LATENT, _ROPE = 512, 64
_MOST_HEADS = 128


def _arranged(tensor: Tensor, layout: str, features: int) -> Tensor:
    """As [batch, head, position, feature]. H is the heads' features side by side."""
    require(
        layout in _LAYOUTS and tensor.ndim == len(layout),
        f"the shape {list(tensor.shape)} is not {layout}",
    )
    if "H" in layout:
        if not features or tensor.shape[-1] % features:
            raise InputError(f"{tensor.shape[-1]} features are not heads of {features}")
        tensor = tensor.view((*tensor.shape[:-1], tensor.shape[-1] // features, features))
        layout = layout.replace("H", "ND")
    if "T" in layout:
        tensor, layout = tensor.view((1, *tensor.shape)), "B" + layout.replace("T", "S")
    return tensor.permute(*map(layout.index, "BNSD"))


def _unpacked(placed: Placed, layout: str, key: Tensor, *others: Tensor) -> list[Tensor]:
    """Sequences that lie end to end, as a batch of equal ones."""
    lengths = [t for t in placed.inputs if t and t.dtype.name == "int64" and t.ndim == 1]
    # A benchmark table would list the lengths if there were several.
    is_one = all(t.elements == 1 for t in lengths) if lengths else placed.row.cache is not None
    if "T" not in layout or is_one:
        return [key, *others]
    batch = round(key.shape[2] / placed.context(key.shape[2]))

    def split(tensor: Tensor) -> Tensor:
        (_, heads, tokens, features), (_, *strides) = tensor.shape, tensor.strides
        require(tokens >= batch, "there are more sequences than queries")
        shape = batch, heads, tokens // batch, features
        return tensor.view(shape, (shape[2] * strides[1], *strides))

    return [split(tensor) for tensor in (key, *others)]


def _masking(
    plan: Plan, rest: list[Tensor], query: Tensor, key: Tensor
) -> tuple[Tensor | None, bool]:
    """The mask to read, and whether the attention is causal."""
    masks = [t for t in rest if t.dtype.name in ("bool", "uint8", "int8") and t.ndim > 1]
    if any(mask.shape[-2:] == _CAUSAL_MASK for mask in masks):
        plan.note("A mask of 2048 by 2048 is taken to mean causal attention.")
        return None, True
    scores = query.shape[2], key.shape[2]
    return next((m for m in masks if m.shape[-2:] == scores and m.ndim != 3), None), False


def _training(placed: Placed, statistics: Shape) -> tuple[str, Tensor, Tensor, Tensor]:
    """The layout, query, key and value, given the shape of the softmax statistics."""
    query, key, value = (placed.input(index, 3) for index in range(3))
    require(len(statistics) >= 3, "the softmax statistics are not recorded")
    if len(statistics) == 3:
        layout = "TND"
    elif query.ndim == 4:
        layout = "BNSD" if query.shape[:3] == statistics[:3] else "BSND"
    else:
        layout = "BSH" if query.shape[:2] == (statistics[0], statistics[2]) else "SBH"
    features = query.shape[-1] // statistics[1]
    query, key = (_arranged(tensor, layout, features) for tensor in (query, key))
    value = _arranged(value, layout, value.shape[-1] // key.shape[1])
    return layout, query, key, value


@reads("FlashAttentionScore", lengths=True)
def flash_attention(placed: Placed) -> None:
    layout, query, key, value = _training(placed, placed.output(0).shape)
    out = _arranged(placed.output(3), layout, value.shape[3])
    key, query, value, out = _unpacked(placed, layout, key, query, value, out)
    mask, causal = _masking(placed.plan, [t for t in placed.inputs[3:] if t], query, key)
    diagonal = cache_diagonal(query, key, causal)
    placed.launch([query, key, value, mask], out, diagonal=diagonal)


@reads("FlashAttentionScoreGrad", lengths=True)
def flash_attention_grad(placed: Placed) -> None:
    rest = [t for t in placed.inputs[4:] if t]
    statistics = [t for t in rest if t.dtype.name == "float32" and t.shape[-1:] == (8,)]
    layout, query, key, value = _training(placed, statistics[0].shape if statistics else ())
    upstream = _arranged(placed.input(3), layout, value.shape[3])
    key, query, value, upstream = _unpacked(placed, layout, key, query, value, upstream)
    _, causal = _masking(placed.plan, rest, query, key)
    placed.launch([query, key, value, upstream], causal=causal)


@reads("FusedInferAttentionScore", lengths=True)
def infer_attention(placed: Placed) -> None:
    plan, given = placed.plan, [t for t in placed.inputs if t and t.shape]
    require(len(given) > 2 and min(t.ndim for t in given[:3]) > 2, "q, k and v are not recorded")
    query, key, value, *rest = given
    # A benchmark lists each rope part after its tensor; a profile has them last.
    if len(rest) == 2 and query.shape[:-1] == key.shape[:-1] and key.shape[-1] < query.shape[-1]:
        key, value, rest = value, rest[1], [key, rest[0]]
    ropes = [t for t in rest if t.dtype is query.dtype and t.shape[:-1] == query.shape[:-1]]
    rope = ropes[0].shape[-1] if ropes and query.ndim > 2 else 0
    tables = [t for t in rest if t.dtype.name == "int32" and t.ndim == 2]
    if tables:
        query, key, value, rope = _paged(placed, query, key, value, tables[0], rope)
    else:
        layout = placed.attribute(str, "inputLayout", "input_layout") or _layout(placed, query, key)
        layout, heads = layout.partition("_")[0], placed.attribute(int, "numHeads") or 0
        features = _features(plan, query, key, heads) if "H" in layout else 0
        rope = rope * features // query.shape[-1] if features else rope
        arranged = (_arranged(tensor, layout, features) for tensor in (key, query, value))
        key, query, value = _unpacked(placed, layout, *arranged)
    out = _like(placed.output(), query, value.shape[3])
    if rope:
        plan.note("The rope parts are timed as further features of the query and the key.")
        query, key = (_widened(plan, tensor, rope) for tensor in (query, key))
        if tables and value.shape[3] == _LATENT:
            value = key.narrow(3, 0, _LATENT)
    mask, causal = _masking(plan, rest, query, key)
    diagonal = cache_diagonal(query, key, placed.row.attrs.get("is_causal", causal))
    placed.launch([query, key, value, mask], out, diagonal=diagonal)


def _layout(placed: Placed, query: Tensor, key: Tensor) -> str:
    require(query.ndim == key.ndim, "the query and the key differ in rank")
    if query.ndim == 3:
        is_packed = query.shape[2] <= _LATENT and query.shape[2] == key.shape[2]
        layout = (
            "TND"
            if is_packed and query.shape[1] <= _MOST_HEADS and query.shape[1] % key.shape[1] == 0
            else "BSH"
        )
    else:
        fits = [n for n in (1, 2) if query.shape[n] % key.shape[n] == 0] or [1]
        # Keys have fewer heads than positions.
        layout = "BNSD" if min(fits, key=lambda n: key.shape[n]) == 1 else "BSND"
    placed.plan.note(f"The layout is not recorded; the shapes suggest {layout}.")
    return layout


def _features(plan: Plan, query: Tensor, key: Tensor, heads: int) -> int:
    if heads > 0:
        return query.shape[-1] // heads
    features = gcd(_USUAL_FEATURES, query.shape[-1], key.shape[-1])
    plan.note(f"The number of heads is not recorded: each is taken to have {features} features.")
    return features


def _paged(
    placed: Placed, query: Tensor, key: Tensor, value: Tensor, table: Tensor, rope: int
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The pages in use, as if each sequence's lay in a row."""
    batch, pages = table.shape
    features = query.shape[-1]
    if query.ndim == 3 and features > _LATENT:
        is_latent = rope * _LATENT == features * _ROPE
        features, rope = (
            (_LATENT, _ROPE) if is_latent else (_features(placed.plan, query, key, 0), 0)
        )
    page = key.shape[1] if key.ndim == 3 else key.shape[3] if key.ndim == 5 else max(key.shape[1:3])
    key_heads = prod(key.shape[1:]) // page // features
    require(key_heads and query.elements >= batch * features, "the pages do not fit the query")
    length = placed.context(page * max(1, min(pages, key.shape[0] // batch)))
    # Heads that share a key head make one block with their positions, so only their number counts.
    rows = query.elements // batch // features
    query = query.view((batch, rows, 1, features))

    def in_use(cache: Tensor) -> Tensor:
        width = prod(cache.shape[1:]) // page // key_heads
        if cache.ndim == 5 or cache.shape[1] != page:
            return cache.view((batch, key_heads, length, width))
        return cache.view((batch, length, key_heads, width)).permute(0, 2, 1, 3)

    return query, in_use(key), in_use(value), rope


def _like(storage: Tensor, model: Tensor, features: int) -> Tensor:
    """`storage` with the axes of `model`, in its order in memory, but with other features."""
    strides = (stride // model.shape[3] * features for stride in model.strides[:3])
    return storage.view((*model.shape[:3], features), (*strides, 1))


def _widened(plan: Plan, tensor: Tensor, extra: int) -> Tensor:
    """Rows start on a line, as those of the two separate tensors do."""
    features = tensor.shape[3] + extra
    pitch = round_up(features, max(1, plan.product.transfers.line_bytes // tensor.dtype.size_bytes))
    padded = _like(plan.temporary((*tensor.shape[:3], pitch), tensor.dtype), tensor, pitch)
    return padded.narrow(3, 0, features)
