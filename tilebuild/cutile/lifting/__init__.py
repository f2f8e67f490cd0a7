"""Passes a kernel's constants at run time, and still runs the JIT's operations in its dtypes.

The front end is run on one real call, just as the JIT would run it. But each lifted constant is a
*symbol*, which carries its value in that call and remembers what is done with it:

- Arithmetic on constants gives another symbol, with a longer expression. Where one reaches the IR,
  the host computes it at each launch, and passes it as a parameter.
- A decision on a symbol, such as a branch, a check of range or the choice of a dtype, goes the way
  that it goes for the real call. It becomes a *condition*, which each launch tests.
- Any other use of a symbol, such as a tile's shape, needs its value, and that is a condition too.
  A constant that the conditions leave only one value is *kept*.

So for every call that meets the conditions, the JIT would take the same steps and write the same
IR, but for the values of its constants. No value is sampled, and an unforeseen use is a kept one.

`symbols` has the symbols, `folding` puts them through the front end, `holes` turns them into
parameters, `intervals` shortens the conditions, `entry` decides what to lift, and `translating`
makes a lifted variant's IR. A build with no lifted constant imports none of this package.
"""
