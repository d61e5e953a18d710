"""A spheroidal eigenvalue routine writes past a heap block; the abort comes later."""

import scipy.special as sp

values = sp.obl_cv_seq(1, 3, 2.0)
print("returned", len(values))
