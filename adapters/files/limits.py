"""The most that one source may ask of the reader. docs/input.md states these."""

MAX_BYTES = 4 << 30
#: Real exports shrink about 100 times; deflate can do 1,030.
MAX_GZIP_RATIO = 500
#: The ratio is not applied to less than this.
GZIP_ALLOWANCE = 32 << 20
MAX_DEPTH = 200
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
#: Characters that aliases may add to one source, or this many times its size if that is more.
ALIAS_ALLOWANCE = 64 << 20
MAX_ALIAS_RATIO = 50
