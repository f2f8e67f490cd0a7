"""How many variants a generalized kernel may spend on what its rows do not strictly need."""

from typing import NamedTuple

_MOST_EXACT = 8
_MANY_FAMILIES = 32


class Budget(NamedTuple):
    """A sweep has shown which calls come, so a swept kernel guesses less. The kernels of one
    factory share a budget."""

    swept: bool = False
    siblings: int = 1

    @property
    def exact(self) -> int:
        """How many calls also get a variant of their own. A sweep's are only examples."""
        return 0 if self.swept else max(_MOST_EXACT // self.siblings, 1)

    def is_lean(self, families: int) -> bool:
        """Whether to do without the variants for any layout, and those that keep a lone value."""
        return self.swept and families * self.siblings > _MANY_FAMILIES
