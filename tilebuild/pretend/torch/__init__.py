"""torch on the pretend GPU.

A "cuda" tensor is an ordinary CPU tensor whose storage carries a label, so views, strides, autograd
and parameters are torch's own. From the top down:

- `tensors` and `functions` take devices in and give them back out, at torch's Python API.
- `autocast` and `composites` choose the operators that torch would choose for a GPU.
- `operators` labels each result. It takes the layout from `layouts`, and skips large work, for
  which `values` makes something up.
"""
