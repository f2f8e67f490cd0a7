"""Shows that a kernel computes the same with a constant passed at run time, or says why not.

The front end folds whatever depends only on constants, with Python's exact numbers, and gives the
result the dtype of the tile that it meets. With a scalar in the constant's place, that same work
becomes machine arithmetic. So the IR is parted in two:

- The *folded* operations depend only on lifted values and literals. `intervals` admits those that
  a machine does exactly, and finds the values for which none overflows.
- The *rest* must be the same operations, on the same types, as with constants. `proof` compares
  that for the rows' values and for the ends of the range.
"""
