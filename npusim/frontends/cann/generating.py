"""The text of the headers, and of the libraries' entry points."""

import re
from pathlib import Path

from npusim.frontends.acl import enum_values
from npusim.frontends.cann.prototypes import (
    DESCRIPTOR_HEADER,
    RUNTIME_HEADER,
    Prototype,
    prototypes,
)

MARK = "/* Written by npusim. */"
# In the order in which they are linked.
LIBRARIES = ("opapi", "nnopbase", "ascendcl")
# Of the buffer that a function which returns text is given to fill, as a last word.
TEXT_BYTES = 4096

# The first pattern that a constant's name fits gives its C type.
_ENUMS = {
    "aclnnStatus": "ACLNN_",
    "aclError": "ACL_(SUCCESS|ERROR_)",
    "aclFormat": "ACL_(FORMAT|FRACTAL)_",
    "aclrtMemcpyKind": "ACL_MEMCPY_",
    "aclrtMemMallocPolicy": "ACL_MEM_MALLOC_",
    "aclrtMemAttr": r"ACL_\w+_MEM$",
    "aclrtRunMode": "ACL_(DEVICE|HOST)$",
    "aclDataType": "ACL_",
}
_OPAQUE = "Tensor Scalar TensorList ScalarList IntArray BoolArray FloatArray OpExecutor"
_HEADER = """\
{mark}
#ifndef {guard}
#define {guard}

{includes}

#ifdef __cplusplus
extern "C" {{
#endif

{body}

#ifdef __cplusplus
}}
#endif

#endif
"""
_RUNTIME_TYPES = """\
typedef int aclError;
typedef uint16_t aclFloat16;
typedef void *aclrtContext;
typedef void *aclrtEvent;
typedef void *aclrtStream;

float aclFloat16ToFloat(aclFloat16 value);
aclFloat16 aclFloatToFloat16(float value);
"""
_LIBRARY_START = f"""\
#include "include/{DESCRIPTOR_HEADER}"

uint64_t npusim_call(const char *name, void *caller, const uint64_t *words, uint64_t count);
#define CALL(count) npusim_call(__func__, __builtin_return_address(0), words, count)
#define BITS(number) ((union {{ double value; uint64_t bits; }}){{number}}).bits
"""


def sources() -> dict[str, str]:
    """Each file by its path: `include/`, a source for each library, and the shim."""
    every = prototypes().values()
    statuses, errors, enums = _constants()
    opaque = "".join(f"typedef struct acl{name} acl{name};\n" for name in _OPAQUE.split())
    parts = {
        RUNTIME_HEADER: [_RUNTIME_TYPES, errors, enums],
        DESCRIPTOR_HEADER: ["typedef int32_t aclnnStatus;", opaque, statuses],
        # The vendor spreads the same declarations over these too.
        **{name: [] for name in ("acl/acl_base.h", "acl/acl_rt.h", "aclnn/aclnn_base.h")},
    }
    for prototype in every:
        parts.setdefault(prototype.header, []).append(f"{prototype};")
    files = {f"include/{name}": _header(name, "\n".join(body)) for name, body in parts.items()}
    for library in LIBRARIES:
        entries = (_entry_point(each) for each in every if each.library == library)
        files[f"{library}.c"] = "\n".join([_LIBRARY_START, *entries])
    return files | {"shim.c": Path(__file__).with_name("shim.c").read_text()}


def _constants() -> tuple[str, str, str]:
    groups: dict[str, list[tuple[str, int]]] = {name: [] for name in _ENUMS}
    for name, value in vars(enum_values).items():
        if name.startswith("ACL"):
            groups[next(k for k, v in _ENUMS.items() if re.match(v, name))].append((name, value))
    statuses = "".join(f"#define {name} {value}\n" for name, value in groups.pop("aclnnStatus"))
    # In C++ they must be ints, for `auto`, and in C enumerators, for `case`.
    ints = "".join(f"static const int {name} = {value};\n" for name, value in groups["aclError"])
    bodies = {
        k: "".join(f"    {name} = {value},\n" for name, value in v) for k, v in groups.items()
    }
    errors = f"#ifdef __cplusplus\n{ints}#else\nenum {{\n{bodies.pop('aclError')}}};\n#endif\n"
    enums = "\n".join(f"typedef enum {k} {{\n{body}}} {k};\n" for k, body in bodies.items())
    return statuses, errors, enums


def _header(name: str, body: str) -> str:
    if name == RUNTIME_HEADER:
        needed = [f"<std{each}.h>" for each in ("bool", "def", "int", "lib")]
    elif name.startswith("acl/") or name == DESCRIPTOR_HEADER:
        needed = [f'"../{RUNTIME_HEADER}"']
    else:
        needed = [f'"../{DESCRIPTOR_HEADER}"']
    guard = "NPUSIM_" + re.sub(r"\W", "_", name).upper()
    includes = "\n".join(f"#include {each}" for each in needed)
    return _HEADER.format(mark=MARK, guard=guard, includes=includes, body=body)


def _entry_point(prototype: Prototype) -> str:
    """Every argument goes as 64 bits."""
    words = [
        f"BITS({each.name})"
        if each.type in ("float", "double") and not each.is_pointer
        else f"(uint64_t){each.name}"
        for each in prototype.parameters
    ]
    start = ""
    if prototype.returns == "const char *":
        start, words = f"static __thread char text[{TEXT_BYTES}]; ", [*words, "(uint64_t)text"]
    listed, result = ", ".join(words) or "0", f"({prototype.returns})CALL({len(words)})"
    return f"{prototype} {{ {start}uint64_t words[] = {{{listed}}}; return {result}; }}"
