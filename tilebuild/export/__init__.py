"""`tilebuild export`: a bundle as C source.

`names` makes identifiers, `signatures` gives each kernel its C parameters, `conditions` words a
variant's checks in C, `dispatcher` orders them, and `entry` puts the files together.
"""
