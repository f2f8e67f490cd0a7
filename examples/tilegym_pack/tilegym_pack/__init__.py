"""Import this before tilegym, and TileGym's operators run with no compiler."""

import tilebuild

tilebuild.activate(__name__)
