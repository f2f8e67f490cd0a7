"""The sections that make packs for real libraries, and set their kernels beside the JIT's."""
