"""Import this before the library, and its kernels run with no compiler."""

import tilebuild

tilebuild.activate(__name__)
