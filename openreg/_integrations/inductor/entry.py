"""The one signature through which every kernel is called, whatever its own."""

# For a kernel that is built alone. `openreg_inductor.h` has the same.
WORD = "union openregWord { void* pointer; int64_t integer; double real; };"


def field_of(cpp_type: str) -> str:
    if cpp_type.endswith("*"):
        return "pointer"
    return "real" if "float" in cpp_type else "integer"


def definition(kernel: str, types: list[str]) -> str:
    """The parameter and the body of a C++ function that calls `kernel`."""
    arguments = (
        f"static_cast<{each}>(words[{position}].{field_of(each)})"
        for position, each in enumerate(types)
    )
    return f"(const openregWord* words) {{ {kernel}({', '.join(arguments)}); }}"
