from typing import Any, final

# A call's key, values and lists as packed 64-bit words, and its arguments.
_Reading = tuple[bytes, bytes, bytes, tuple[Any, ...]]

@final
class Table:
    """Remembers Python's choice for each key. `watched` has sorted uint64s for each parameter."""

    def __new__(
        cls,
        label: str,
        names: tuple[str, ...],
        watched: tuple[bytes, ...],
        reads_strides: bool = False,
        counts: bytearray = ...,
        /,
    ) -> Table: ...
    def __len__(self) -> int: ...
    def clear(self) -> None: ...
    def set_jit(self, launch: object, twin: object, /) -> None:
        """The JIT's launch, and the kernel that has its code for the slow calls that moved."""

def launch(
    stream: Any,
    grid: tuple[int, ...],
    kernel: Any,
    kernel_args: tuple[Any, ...],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    """Queue a prebuilt variant of `kernel` on `stream`, as cuda.tile.launch does."""

def launch_unobserved(
    stream: Any,
    grid: tuple[int, ...],
    kernel: Any,
    kernel_args: tuple[Any, ...],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    """What `launch` does until `observe` is called."""

def launch_scoped(
    stream: Any,
    grid: tuple[int, ...],
    kernel: Any,
    kernel_args: tuple[Any, ...],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    """Calls the launch that the hook `route` gave for the kernel."""

def set_scopes(scopes: object, /) -> None:
    """A route that a kernel keeps holds only if it starts with this object."""

def observe(launch: object, /) -> None:
    """From now on `launch` only calls this function; see observer.py."""

def read(
    table: Table, stream: Any, args: tuple[Any, ...], grid: tuple[int, ...] = ..., /
) -> tuple[_Reading, int]:
    """Read and check a call as `launch` does, without launching; also the stream's handle."""

def holds(guards: list[tuple[Any, Any, Any]], /) -> bool:
    """Whether every guard of a fingerprint holds."""

def exchanges(capsule: object, /) -> bool:
    """Whether this is a DLPack exchange API that `launch` can use."""

def torch_exchange(
    capsule: object, tensor: Any, cdata: int, getters: bytes, keys_word: int, lazy_keys: int, /
) -> object:
    """An exchange API over torch's getters if `tensor` starts with `cdata`, or over `capsule`."""

def set_hooks(hooks: object, /) -> None:
    """Name the object whose functions the extension calls; see entry.py."""

argument_kinds: dict[type, tuple[int, Any]]
stream_kinds: dict[type, tuple[int, Any]]

STEP_NAMES: str  # of a program's steps, in the order of their numbers
TAG_BOOL: int
TAG_INT: int
TAG_FLOAT: int
TAG_SYMBOL: int
TAG_TUPLE: int
TAG_CLASS: int
TAG_ARRAY: int
TAG_LIST: int
WATCHED: int
PAST_INT32: int
PAST_INT64: int
BASE_16: int
DISTINCT: int
OCCUPIED: int
FITS_INT32: int
SPAN_INT32: int
KNOWN: int
OF_16_BYTES: int
OF_16_ELEMENTS: int
FREE: int
KEY_DEVICE: int
KEY_GRID: int
KEY_ARGUMENTS: int
KIND_INT: int
KIND_FLOAT: int
KIND_SYMBOL: int
KIND_TUPLE: int
KIND_CLASS: int
KIND_LIST: int
KIND_EXCHANGE: int
KIND_CUPY: int
KIND_DLPACK: int
KIND_INTERFACE: int
KIND_STREAM_TORCH: int
KIND_STREAM_ATTRIBUTE: int
KIND_STREAM_PROTOCOL: int
KIND_STREAM_CALL: int

def launch_counts(resets: bool, /) -> tuple[int, int, int]:
    """The launches that C has made: at full speed, slowly, and through the JIT."""
