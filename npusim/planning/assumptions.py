"""In words: what a plan for a model was asked, what it assumes, and how far to trust it."""

from collections.abc import Iterator

from npusim.base.units import format_count
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Compressed, Latent, Linear
from npusim.planning.question import Question
from npusim.planning.serving.load import Load
from npusim.planning.serving.parallelism import Deployment
from npusim.planning.serving.plans import plan_spread
from npusim.product import Product


def title(model: Model, question: Question, load: Load) -> str:
    sizes = f"{load.prompt:,} prompt and {load.output:,} output tokens"
    if not question.has_load:
        return f"{model.name}: a batch of {question.batch:,}, each of {sizes}"
    pace = f"{load.rate_per_s:.4g} requests a second"
    if load.users:
        pace = f"{format_count(load.users, 'request')} at a time"
    if load.requests:
        return f"{model.name}: {len(load.requests):,} requests; on average {pace}, of {sizes}"
    arrivals = "" if load.users else f" (Poisson, seed {load.seed})"
    return f"{model.name}: {pace}{arrivals}, each of {sizes}"


def of_question(model: Model, question: Question, load: Load) -> list[str]:
    return [*_of_times(question), *_of_serving(model, question), *_of_model(model, question, load)]


def _of_times(question: Question) -> Iterator[str]:
    if question.has_load:
        yield (
            f"Targets apply to P{question.targets.percentile:g} in a simulation of continuous "
            "batching. TTFT, the time to first token, includes queueing."
        )
    else:
        yield "TTFT is the prefill of the whole batch, and TPOT follows from the mean decode step."
    yield (
        "TPOT, the time per output token, leaves out the first token. Tokens/s counts output "
        "tokens, over all the cards."
    )


def _of_serving(model: Model, question: Question) -> Iterator[str]:
    serving = question.serving
    host = f"The host's time is that of vLLM in {serving.host} mode."
    if not question.has_load:
        host += " One batch runs offline; a server (--concurrency) spends more on each step."
    host = "The host's own time is left out." if serving.host == "none" else host
    extra = f" Each step has {serving.overhead:g} ms of further overhead." * bool(serving.overhead)
    yield f"{host}{extra} Prompts are prefilled in chunks of up to {serving.chunk:,} tokens."
    if serving.prefix_hit:
        cached = f"{serving.prefix_hit:.0%} of each prompt is found in the prefix cache."
        yield f"{cached} That saves its prefill, but no memory is taken to be shared."
    if serving.draft_tokens:
        yield (
            f"Each step checks {format_count(serving.draft_tokens, 'draft token')}, and gives "
            f"{serving.tokens_per_step:.3g} tokens. Drafts come from one layer like the model's "
            f"last{'' if model.draft_layers else ', although its config has no draft layer'}."
        )
    elif model.draft_layers:
        unused = f"{format_count(model.draft_layers, 'draft layer')} for speculative decoding"
        yield f"The config has {unused}, left out here. To use it, give --draft-tokens."
    if model.experts and serving.expert_skew:
        yield (
            f"The experts' popularity is assumed to vary by {serving.expert_skew:.0%} "
            "(--expert-skew), and each step waits for the busiest chip."
        )
    elif model.experts:
        yield "Tokens are taken to be spread evenly over the experts, which is the best case."
    if question.disaggregate:
        yield (
            "Prefill and decode have separate cards. TTFT includes sending a request's cache over "
            "one link between servers. The layout, the memory and the runner-up are for decode."
        )
    yield "Left out: any overlap of collectives with compute."


def _of_model(model: Model, question: Question, load: Load) -> Iterator[str]:
    yield from model.notes
    if 0 < model.context_limit < load.longest[1]:
        yield (
            f"The longest request, of {load.longest[1]:,} tokens, is longer than the model's "
            f"context limit of {model.context_limit:,} positions. A server would refuse it."
        )
    if formats := dict(model.checkpoint.formats):
        names = " and ".join(dict.fromkeys(each.name for each in formats.values()))
        is_overridden = question.weights or question.expert_weights
        how = "is overridden by the flags" if is_overridden else "is applied"
        yield f"The config's quantisation ({names}) {how}."
    if any(isinstance(mixer, Linear) for mixer in model.mixers):
        yield (
            "Linear attention has no modelled kernel. It is timed as the matmuls and vector ops of "
            "its chunked form, and in decoding as one pass over its state."
        )
    if any(isinstance(m, Latent | Compressed) and m.chosen for m in model.mixers):
        yield "Sparse attention is timed as if no two tokens chose the same keys."
    if any(isinstance(mixer, Compressed) for mixer in model.mixers) or model.streams > 1:
        yield "The compressors and the mixing of residual streams are timed as general ops."


def of_deployment(deployment: Deployment) -> Iterator[str]:
    name = deployment.product.name
    for role, each in deployment.precision.formats:
        if each.dtype and each.bits < 8:
            yield f"{each.name} is timed as an 8-bit matmul that reads half the weights' bytes."
        elif not each.dtype and role != "experts":
            yield f"{each.name} matrices are timed as 8-bit weights that the vector cores widen."
        elif not each.dtype and deployment.model.experts:
            yield f"{each.name} experts save memory, but are timed as if they had 16 bits."
    yield (
        f"On {name}, the intervals are for steps that are {plan_spread(deployment):.2f} times as "
        "fast or as slow. About four in five measured steps lie within that."
    )


def of_products(products: list[Product]) -> list[str]:
    held = "; ".join(
        f"a card of {each.name} holds {format_count(each.interconnect.chips_per_card, 'chip')}"
        for each in products
    )
    return [
        f"Prices are per card, while layouts and memory count chips: {held}.",
        *(f"Evidence for {each.name}: {each.evidence}" for each in products),
    ]
