"""The language's errors, under the vendor's names."""

from npusim.base.errors import InputError


class ParserSyntaxError(InputError):
    """The vendor's compiler would reject this kernel."""


class ParserTypeError(InputError, TypeError):
    """A kernel uses a value of a type that the language lacks."""


class UnsupportedError(InputError, AttributeError):
    """The language has this feature, or may have, and npusim does not."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ParserSyntaxError(message)
