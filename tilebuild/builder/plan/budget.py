"""How many variants a generalized kernel may spend on what its rows do not strictly need."""

from typing import NamedTuple

_MOST_EXACT = 8
_MANY_FAMILIES = 32


class Budget(NamedTuple):
    """A sweep has shown which calls come, so a swept kernel needs fewer variants as a guess.

    The kernels of one factory share a budget.
    """

    swept: bool = False
    siblings: int = 1

    @property
    def exact(self) -> int:
        """How many calls also get a variant of their own. A sweep's are only examples."""
        return 0 if self.swept else max(_MOST_EXACT // self.siblings, 1)

    def is_lean(self, families: int) -> bool:
        """Whether the kernel has so many families that two kinds of variant are left out.

        Those are the ones for any layout, and the ones that fix a constant that never varied.
        """
        return self.swept and families * self.siblings > _MANY_FAMILIES
