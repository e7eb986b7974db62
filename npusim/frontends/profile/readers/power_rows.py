"""Powers, whose instructions depend on a scalar exponent that a benchmark table records."""

from pydantic import FiniteFloat

from npusim.frontends.profile.placing import Placed, reads


@reads("Pow", "Pows")
def _power(placed: Placed) -> None:
    inputs = [placed.optional(0), placed.optional(1)]
    exponent = None if inputs[1] else placed.attribute(FiniteFloat, "exponent")
    out = placed.output() if any(placed.outputs) else placed.input(0)
    placed.launch(inputs if any(inputs) else [placed.input(0)], out, exponent=exponent)
