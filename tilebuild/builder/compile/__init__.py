"""From a plan to fatbins, on this machine or on a cluster."""
