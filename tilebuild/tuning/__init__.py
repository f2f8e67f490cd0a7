"""`tune`: finds faster code for the variants that a command reaches.

In the command's processes, `sampling` saves a few launches of each variant and times the library's
searches. Then `contest` sets other code against each variant, in the order that `agenda` gives.
`workshop` compiles that code, and `bench` runs it in one more process, so that a hang or a fault
costs only that process.
"""
