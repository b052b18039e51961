"""The most that one source may ask of the reader. docs/input.md states these."""

MAX_BYTES = 4 << 30
#: Real exports shrink about 100 times; deflate can do 1,030.
MAX_GZIP_RATIO = 500
#: The ratio is not applied to less than this.
GZIP_ALLOWANCE = 32 << 20
MAX_DEPTH = 200
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
#: What YAML aliases, or shared parts of Python data, may add to one source: an allowance, or a multiple of its size.
#: Once decoded, a value takes far more memory than its text, so both are limited.
REPEATED_VALUES = 250_000
REPEATED_CHARACTERS = 8 << 20
VALUES_PER_BYTE = 12
CHARACTERS_PER_BYTE = 100
#: One line can ask for thousands of replicas with pod sets of their own. Each object that is read allows for more.
POD_SETS = 100_000
POD_SETS_PER_OBJECT = 10


def excess(values: int, characters: int, size: int) -> str | None:
    """The limit that repeats of these sizes break, in a source of `size` bytes."""
    if values > (most := max(REPEATED_VALUES, VALUES_PER_BYTE * size)):
        return f"more than the limit of {most:,} values"
    if characters > (most := max(REPEATED_CHARACTERS, CHARACTERS_PER_BYTE * size)):
        return f"more than the limit of {most:,} characters"
    return None
