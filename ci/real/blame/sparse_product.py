"""Build a document-term matrix from token ids and compute document similarities."""

import numpy as np
from scipy.sparse import csr_matrix

token_ids = np.array([17, 48_200_113, 905, 91_377_042, 17, 66_120_950])
row_starts = np.array([0, 2, 4, 6])
counts = csr_matrix((np.ones(6), token_ids, row_starts), shape=(3, 5000))
print((counts @ counts.T).toarray())
