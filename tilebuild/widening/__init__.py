"""`widen`: writes a script of sweeps from the calls that a command makes.

In the command's processes, `job` notes each launch with the calls into the library that led to it.
Then, in one more process, `choosing` drafts a step for each operator, and tries it on the pretend
GPU. `ranges` finds how far its sizes may go, and `script` writes it down.
"""
