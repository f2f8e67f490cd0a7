"""torch on the pretend GPU.

A "cuda" tensor is an ordinary CPU tensor whose storage carries a label, so views, strides, autograd
and parameters are torch's own. `functions` answers for devices at the level of torch's Python API,
and `operators` labels results and skips large floating-point work below autograd.
"""
