"""`tilebuild.sweep`: chooses the points of declared ranges at which to run a step."""
