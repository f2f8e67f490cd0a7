"""The front end's answers, from the cache where it has them, so a rebuild asks only what is new."""

import hashlib
import io
import pickle
from dataclasses import dataclass
from typing import Any

from tilebuild.builder.cache import Cache
from tilebuild.builder.frontend.messages import Source
from tilebuild.builder.frontend.pool import Frontend

_MODELS = ("bundle.constants", "bundle.expressions", "bundle.model", "cutile.model", "needs.ways")


@dataclass(frozen=True)
class Oracle:
    frontend: Frontend
    cache: Cache
    identity: str  # of cuda-tile's source and of tilebuild's
    timeout: float

    def ask(self, method: str, source: Source, *args: Any) -> Any:
        """Runs a method of the worker on a kernel. Its last argument is a Target, and the `repr` of
        each must tell all about it."""
        # An answer that has source lines holds only while the files stay where they are.
        about = self.identity, method, source.code, args[-1].line_info and source.files, args
        key = hashlib.sha256(repr(about).encode(errors="backslashreplace")).hexdigest()
        if source.code and (stored := self.cache.get_answer(key)):
            return _Reader(io.BytesIO(stored)).load()
        answer = self.frontend.call(source.gpu, method, source, *args, timeout=self.timeout)
        if source.code:
            self.cache.put_answer(key, pickle.dumps(answer))
        return answer


class _Reader(pickle.Unpickler):
    """A cache may be shared, so what it holds must not be able to run code."""

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.removeprefix("tilebuild.") in _MODELS and module.startswith("tilebuild.")
        found = super().find_class(module, name) if is_ours and "." not in name else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(f"the cache names {module}.{name}")
        return found
